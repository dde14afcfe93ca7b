"""A finished run as a model that predicts, with no corpus and no network."""

from pathlib import Path

import msgspec

from datamodules.paths import missing_path
from graphs.errors import TurngraphError
from lightning_modules.base import DialogueModule
from lightning_modules.model_folder import ModelFolder
from turngraph.classes import OWN_PACKAGES, options_of, stored_class


def load(run: str | Path, trust_code: bool = False) -> DialogueModule:
    """The weights chosen on val, on the CPU and in evaluation mode.

    Args:
        run: A run folder, or its `model/` folder wherever it was moved.
        trust_code: Allow importing a method that is not one of turngraph's own.
    """
    path = Path(run).expanduser()
    if not path.exists():
        raise missing_path(path)
    if not (saved := ModelFolder.find(path)):
        raise TurngraphError(f"{path} holds no trained model. Finish it with `turngraph fit`.")
    description = saved.description()
    method = stored_class(description.class_path, DialogueModule, trust_code)
    copies, stored = saved.own_copies(), description.settings
    own = description.class_path.startswith(OWN_PACKAGES)
    given = {name: stored[name] for name in stored.keys() & (stored if own else options_of(method))}
    model: DialogueModule = method.from_copies(description.schema, copies, **given)
    model.hparams.update({name: stored[name] for name in copies})
    remedy = f"Use the code that trained {path}, or train again."
    for name, value in msgspec.json.decode(msgspec.json.encode(model.settings)).items():
        if stored.get(name, value) != value:
            raise TurngraphError(
                f"{method.__name__} now sets {name} to {value}, not {stored[name]}. {remedy}"
            )
    try:
        model.load_state_dict(saved.weights())
    except RuntimeError as error:
        raise TurngraphError(f"The weights do not fit {method.__name__}. {remedy}") from error
    return model.eval()
