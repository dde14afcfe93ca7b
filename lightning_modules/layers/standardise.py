"""A fixed shift and scale, fitted once on train."""

import torch
from torch import Tensor, nn

LEAST_DEVIATION = 1e-4


class Standardise(nn.Module):
    """Gives each feature mean 0 and the deviation `spread`. Until it is fitted, it does nothing."""

    mean: Tensor
    scale: Tensor
    fitted: Tensor

    def __init__(self, shape: tuple[int, ...], spread: float = 1.0) -> None:
        super().__init__()
        self.spread = spread
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))
        self.register_buffer("fitted", torch.tensor(0))

    def fit(self, rows: Tensor) -> None:
        """Weights that were trained on one scale, and resumed or inherited, keep it."""
        if not self.fitted:
            deviation, mean = torch.std_mean(rows, dim=0, correction=0)
            self.mean.copy_(mean)
            self.scale.copy_(self.spread / torch.where(deviation > LEAST_DEVIATION, deviation, 1))
            self.fitted.fill_(1)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) * self.scale
