"""An extra loss on Co-GAT, with an option of its own.

turngraph fit --config cogat/sample --model extra_loss.HumbleCoGAT --model.entropy_weight 0.2
"""

from typing import Any

from torch_geometric.data import Batch

from graphs.schema import Schema
from lightning_modules import CoGAT, Loss, Output


class HumbleCoGAT(CoGAT):
    """Co-GAT that is rewarded for the entropy of its answers, which curbs overconfidence.

    Args:
        entropy_weight: The weight of that reward.
    """

    def __init__(self, schema: Schema, entropy_weight: float = 0.1, **kwargs: Any) -> None:
        super().__init__(schema, **kwargs)
        self.entropy_weight = entropy_weight

    def losses(self, batch: Batch, output: Output) -> dict[str, Loss]:
        terms = super().losses(batch, output)
        for task, logits in output.logits.items():
            log_p = logits.float().log_softmax(1)
            minus_entropy = (log_p.exp() * log_p).sum(1)
            # Logged as train/loss/TASK_certainty, and averaged over the turns of all ranks.
            terms[f"{task}_certainty"] = Loss.over(minus_entropy, weight=self.entropy_weight)
        return terms
