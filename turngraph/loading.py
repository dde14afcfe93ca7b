"""A finished run as a model that predicts, with no corpus and no network."""

from pathlib import Path

from datamodules.paths import missing_path
from graphs.errors import TurngraphError
from lightning_modules.base import DialogueModule
from lightning_modules.model_folder import ModelFolder
from turngraph.classes import stored_class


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
    copies = saved.own_copies()
    model: DialogueModule = method(description.schema, **{**description.settings, **copies})
    model.load_state_dict(saved.weights())
    model.hparams.update({name: description.settings[name] for name in copies})
    return model.eval()
