"""Command-line options and YAML files to one resolved config, checked against signatures."""

import argparse
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ActionConfigFile
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser

import datamodules
from datamodules.base import DialogueDataModule
from graphs.errors import TurngraphError, unknown_name
from lightning_modules import METHODS
from lightning_modules.base import DialogueModule
from turngraph.classes import find_users_modules, import_class, options_of
from turngraph.commands.parsing import CommandParser
from turngraph.recipes import find_config, recipes

TRAINER_DEFAULTS = {
    "max_epochs": 10,
    "num_sanity_val_steps": 0,
    "enable_checkpointing": False,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
}
BASES: dict[str, type] = {"model": DialogueModule, "data": DialogueDataModule}
SHORT_NAMES = {
    "model": {name: f"lightning_modules.{class_name}" for name, (class_name, _) in METHODS.items()},
    "data": {
        name.removesuffix("DataModule").lower(): f"datamodules.{name}"
        for name in datamodules.__all__
        if name.endswith("DataModule") and name != DialogueDataModule.__name__
    },
}

INCIDENTAL_OPTIONS = (
    "--run_dir",
    "--seed_everything",
    "--data.path",
    "--wandb",
    "--checkpoint",
    "--slurm",
    "--seeds",
    "--nodes",
    "--gpus",
    "--dry_run",
)
TYPES_IN_WORDS = {
    "bool": "true or false",
    "dict": "a mapping such as '{key: value}'",
    "float": "a number",
    "int": "a whole number",
    "list": "a list such as '[a,b]'",
}


@dataclass
class WandbSettings:
    """Weights & Biases, which is off unless a project is named.

    Args:
        project: The project to log to.
        entity: The user or team that owns it.
        offline: Keep the logs in the run folder, for `wandb sync`.
        log_model: Upload `model/` as an artifact. A word encoder's vocabulary is in it.
        log_errors: Upload a table of this many of the worst test errors, with their text.
    """

    project: str | None = None
    entity: str | None = None
    offline: bool = False
    log_model: bool = False
    log_errors: int = 0


class ConfigReader:
    """LightningCLI's parser, with recipes by name and errors of one line."""

    def __init__(self, prog: str = "turngraph", description: str = "") -> None:
        self.parser = LightningArgumentParser(
            prog=prog, description=description, exit_on_error=False
        )

    def add_data_and_trainer(self) -> None:
        parser = self.parser
        parser.add_subclass_arguments(DialogueDataModule, "data", required=True, instantiate=False)
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})

    def add_training(self) -> None:
        add = self.parser.add_argument
        add("--config", action=ActionConfigFile, help="A recipe or a YAML file; repeat to layer.")
        add("--seed_everything", type=int, default=0, help="The random seed.")
        add("--run_dir", type=str | None, help="By default under runs/, named after the settings.")
        add("--init_from", type=str | None, help="A finished run whose weights to start from.")
        add("--patience", type=int | None, help="Stop after so many validations without a gain.")
        add("--checkpoint_minutes", type=float, default=5.0, help="The time between checkpoints.")
        add("--recipe", type=list[str], default=[], help="Filled in for reports: what was typed.")
        add("--wandb", type=WandbSettings, default=WandbSettings())
        self.parser.add_subclass_arguments(
            DialogueModule, "model", required=True, instantiate=False, skip={"schema"}
        )
        self.add_data_and_trainer()

    def read(self, arguments: Sequence[str], data: dict[str, Any] | None = None) -> dict[str, Any]:
        """Files apply first, then a chosen class, then single options, wherever each is typed.

        Args:
            data: A `data` section to start from.
        """
        find_users_modules()
        files, chosen, options = _split(arguments)
        settings = [setting for file in files for setting in _settings_in(file)]
        stored = dict(_flattened("data", data)) if data else {}
        filed = {
            key.removesuffix(".class_path"): value
            for key, value in [*stored.items(), *settings]
            if key.removesuffix(".class_path") in BASES
        }
        typed = [option[2:].partition("=")[0] for option in options if option.startswith("--")]
        self._check_names(typed, filed | chosen)

        ordered = [f"--data={json.dumps(data)}"] if data else []
        ordered += [f"--config={file}" for file in files]
        ordered += [f"--{section}:keep={class_path}" for section, class_path in chosen.items()]
        try:
            self._parsed = self.parser.parse_args([*ordered, *options])
        except argparse.ArgumentError as error:
            self._check_names([key for key, _ in settings], filed)
            if (BASES.keys() & self._option_names()) - filed.keys() - chosen.keys():
                raise TurngraphError(
                    "Name a recipe with --config; `turngraph list` shows them."
                ) from None
            raise TurngraphError(_brief(str(error))) from None
        config: dict[str, Any] = yaml.safe_load(self.parser.dump(self._parsed, skip_unset=False))
        if "recipe" in config:
            config["recipe"] = _recipe(config["recipe"], files, chosen, options)
        return config

    def trainer_arguments(self) -> dict[str, Any]:
        """Of the config last read, with its callbacks, loggers and strategy made into objects."""
        return dict(vars(self.parser.instantiate(self._parsed).trainer))

    def _option_names(self) -> set[str]:
        options = self.parser._option_string_actions
        return {name.removeprefix("--") for name in options if ":" not in name}

    def _check_names(self, keys: Sequence[str], classes: dict[str, str]) -> None:
        valid = self._option_names()
        for section, class_path in classes.items():
            found = import_class(str(class_path), BASES[section])
            valid |= {f"{section}.{name}" for name in options_of(found)}
        for key in keys:
            name = key.removesuffix(".class_path").replace(".init_args", "").rstrip("+")
            name = ".".join(name.split(".")[:2])
            if name not in valid and name.partition(".")[0] not in BASES.keys() - classes:
                raise unknown_name("option", f"--{name}", (f"--{each}" for each in sorted(valid)))


def _split(arguments: Sequence[str]) -> tuple[list[Path], dict[str, str], list[str]]:
    """The config files, the classes chosen by section, and all other options."""
    early = CommandParser(prog="turngraph fit", add_help=False)
    early.add_argument("--config", "-c", action="append", default=[], type=find_config)
    for section in BASES:
        early.add_argument(f"--{section}")
    given, options = early.parse_known_args(arguments)
    named = {section: name for section in BASES if (name := getattr(given, section))}
    return given.config, {key: _class_path(key, name) for key, name in named.items()}, options


def instantiate(section: dict[str, Any], *args: Any) -> Any:
    """The model or DataModule that a config's section describes."""
    return import_class(section["class_path"], object)(*args, **section.get("init_args", {}))


def repeatable(config: dict[str, Any]) -> dict[str, Any]:
    """A config that trains afresh, from any working directory."""
    settings = dict(config["data"].get("init_args", {}))
    if settings.get("path"):
        settings["path"] = str(Path(settings["path"]).expanduser().absolute())
    return {**config, "run_dir": None, "data": {**config["data"], "init_args": settings}}


def _class_path(section: str, name: str) -> str:
    short_names = SHORT_NAMES[section]
    if "." in name:
        return name
    if name.lower() not in short_names:
        raise unknown_name("method" if section == "model" else "corpus", name, short_names)
    return short_names[name.lower()]


def _recipe(
    inherited: list[str], files: list[Path], classes: dict[str, str], options: list[str]
) -> list[str]:
    """The arguments that say what was trained, for reports. A run's own config passes its on."""
    names = {file: name for name, file in recipes().items()}
    layers = files[1:] if inherited else files
    words = [
        *inherited,
        *(word for file in layers for word in ("--config", names.get(file, file.name))),
    ]
    words += [word for section, name in classes.items() for word in (f"--{section}", name)]
    wanted = True
    for word in options:
        wanted = not word.startswith(INCIDENTAL_OPTIONS) if word.startswith("--") else wanted
        words += [word] * wanted
    return words


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(f"{key}.{name}" if key else str(name), inner)
    else:
        yield key, value


def _settings_in(file: Path) -> Iterator[tuple[str, Any]]:
    try:
        content = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise TurngraphError(f"{file} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise TurngraphError(f"{file} should hold settings, as `key: value` lines.")
    return _flattened("", content)


def _brief(message: str) -> str:
    """The option, what it takes and what it got, out of jsonargparse's nested report."""
    keys = re.findall(r'Parser key "([^"]+)"', message)
    innermost = message.rpartition('Parser key "')[2]
    found = re.search(r"Expected type: (.*?)\. Got value: (.*)", innermost)
    if not (keys and found):
        return message
    takes = " or ".join(dict.fromkeys(map(_type_in_words, found[1].split(" | "))))
    return f"--{'.'.join(keys)} takes {takes}, not '{found[2]}'."


def _type_in_words(hint: str) -> str:
    name, _, arguments = hint.removesuffix("]").partition("[")
    return arguments.replace(", ", " or ") if name == "Literal" else TYPES_IN_WORDS.get(name, hint)
