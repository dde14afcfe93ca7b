"""FSDP2 with ordinary, whole checkpoints. Unlike Lightning's "fsdp", it also runs on CPU."""

from collections.abc import Mapping
from typing import Any

from pytorch_lightning.strategies import ModelParallelStrategy
from torch.optim import Optimizer

from lightning_modules.sharding import load_whole_weights, sharded_like, whole, whole_weights


class ShardedStrategy(ModelParallelStrategy):
    """The parent's loader cannot restore a module's extra state, such as its vocabulary."""

    def __init__(self, world_size: int) -> None:
        super().__init__(world_size, tensor_parallel_size=1, save_distributed_checkpoint=False)

    @property
    def lightning_restore_optimizer(self) -> bool:
        return True

    def lightning_module_state_dict(self) -> dict[str, Any]:
        assert self.lightning_module is not None
        return whole_weights(self.lightning_module)

    def optimizer_state(self, optimizer: Optimizer) -> dict[str, Any]:
        saved = optimizer.state_dict()
        moments = {
            number: {name: whole(tensor) for name, tensor in state.items()}
            for number, state in saved["state"].items()
        }
        return {**saved, "state": moments}

    def load_checkpoint(self, checkpoint_path: Any, weights_only: bool | None = None) -> Any:
        return self.checkpoint_io.load_checkpoint(checkpoint_path, weights_only=weights_only)

    def load_model_state_dict(self, checkpoint: Mapping[str, Any], strict: bool = True) -> None:
        assert self.lightning_module is not None
        load_whole_weights(self.lightning_module, checkpoint["state_dict"])

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        for optimizer, saved in zip(self.optimizers, checkpoint["optimizer_states"], strict=True):
            parameters = [each for group in optimizer.param_groups for each in group["params"]]
            moments = {
                number: {
                    name: sharded_like(parameters[number], tensor) if tensor.ndim else tensor
                    for name, tensor in state.items()
                }
                for number, state in saved["state"].items()
            }
            optimizer.load_state_dict({**saved, "state": moments})
