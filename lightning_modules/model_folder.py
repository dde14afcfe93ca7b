"""A trained model on disk: weights, settings, schema and encoder. None of it is code."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from graphs.errors import TurngraphError
from graphs.files import written_whole
from graphs.schema import Schema
from lightning_modules.sharding import original_class

if TYPE_CHECKING:
    from lightning_modules.base import DialogueModule

FORMAT_VERSION = 1
DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "model.safetensors"


class Versioned(msgspec.Struct):
    format_version: int


class Description(Versioned):
    class_path: str
    settings: dict[str, Any]
    schema: Schema
    # Settings that name something outside the state dict. Each has a folder of that name here.
    attachments: list[str] = []


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @classmethod
    def find(cls, path: Path) -> ModelFolder | None:
        """The model in a run folder, or in the `model/` folder itself wherever it was moved."""
        holding = (each for each in (path / "model", path) if (each / DESCRIPTION_FILE).is_file())
        return next(map(cls, holding), None)

    @property
    def encoder_folder(self) -> Path:
        return self.path / "encoder"

    def save(self, model: DialogueModule, weights: Mapping[str, Tensor] | None = None) -> None:
        """Write the model, with other `weights` than its present ones if given."""
        method = original_class(model)
        class_path = f"{method.__module__}.{method.__qualname__}"
        attachments = getattr(model, "attachments", {})
        description = Description(
            FORMAT_VERSION, class_path, model.settings, model.schema, list(attachments)
        )
        # A method that freezes its encoder may leave it out of its state dict.
        weights = {**model.encoder.state_dict(prefix="encoder."), **(weights or model.state_dict())}
        # Copies, because cuDNN keeps an LSTM's weights as views of one buffer.
        tensors = {
            name: tensor.detach().to("cpu", copy=True).contiguous()
            for name, tensor in weights.items()
        }
        with written_whole(self.path) as path:
            draft = ModelFolder(path)
            draft.encoder_folder.mkdir(parents=True)
            model.encoder.save(draft.encoder_folder)
            for name, attachment in attachments.items():
                attachment.save(path / name)
            save_file(tensors, path / WEIGHTS_FILE)
            (path / DESCRIPTION_FILE).write_bytes(
                msgspec.json.format(msgspec.json.encode(description))
            )

    def description(self) -> Description:
        file = self.path / DESCRIPTION_FILE
        try:
            version = msgspec.json.decode(file.read_bytes(), type=Versioned).format_version
            if version > FORMAT_VERSION:
                raise TurngraphError(f"{file} has the newer format {version}. Upgrade turngraph.")
            return msgspec.json.decode(file.read_bytes(), type=Description)
        except msgspec.DecodeError as error:
            raise TurngraphError(f"{file} is damaged ({error}). Copy the model again.") from error

    def own_copies(self) -> dict[str, str]:
        """The settings that make a model from this folder alone, in place of the stored ones."""
        attached = {name: str(self.path / name) for name in self.description().attachments}
        return {"encoder": str(self.path), **attached}

    def weights(self, prefix: str = "") -> dict[str, Tensor]:
        """The weights whose names start with `prefix`, without it."""
        file = self.path / WEIGHTS_FILE
        try:
            with safe_open(file, framework="pt") as stored:
                names = [name for name in stored.keys() if name.startswith(prefix)]  # noqa: SIM118
                return {name.removeprefix(prefix): stored.get_tensor(name) for name in names}
        except SafetensorError as error:
            raise TurngraphError(f"{file} is damaged ({error}). Copy the model again.") from error
