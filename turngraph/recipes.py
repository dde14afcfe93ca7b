"""The recipes and overlays that come with turngraph, by name."""

from pathlib import Path

from graphs.errors import TurngraphError, unknown_name

# The wheel carries them inside this package; a checkout keeps them beside it.
_PACKAGED = Path(__file__).parent / "configs"
FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1] / "configs"


def recipes() -> dict[str, Path]:
    """`METHOD/CORPUS` recipes and `hardware/` overlays. The sweeps are W&B's to read."""
    files = (file for file in FOLDER.glob("*/*.yaml") if file.parent.name != "sweeps")
    return dict(sorted((f"{file.parent.name}/{file.stem}", file) for file in files))


def summary(recipe: Path) -> str:
    """The comment on its first line."""
    return recipe.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def find_config(name: str) -> Path:
    """A YAML file of the user's, or else the recipe of that name."""
    if Path(name).is_file():
        return Path(name)
    known = recipes()
    if name.lower() in known:
        return known[name.lower()]
    if name.endswith((".yaml", ".yml")):
        from datamodules.paths import missing_path

        raise missing_path(Path(name))
    method = name.lower().partition("/")[0]
    own = [recipe for recipe in known if recipe.startswith(f"{method}/")]
    error = unknown_name("recipe", name, own or known)
    raise error if own else TurngraphError(f"{error} `turngraph list` shows them all.")
