"""Graph convolution over typed edges."""

import torch
from torch import Tensor, nn

from lightning_modules.layers.packing import mean_by


class RelationalConvolution(nn.Module):
    """out_u = Σ_k mean over v in N_k(u) of x_v W_k  +  x_u W_self + b

    The function of PyG's `RGCNConv`, as one product and without a wait for the device per kind.
    """

    def __init__(self, width: int, kinds: int) -> None:
        super().__init__()
        self.kinds = kinds
        self.linear = nn.Linear((kinds + 1) * width, width)
        for weight in self.linear.weight.detach().split(width, dim=1):
            nn.init.xavier_uniform_(weight, gain=nn.init.calculate_gain("relu"))
        nn.init.zeros_(self.linear.bias)

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_type: Tensor, messages: Tensor | None = None
    ) -> Tensor:
        """`messages` [edges, width] is what each edge carries, where that is not its source's x."""
        source, target = edge_index
        messages = x.index_select(0, source) if messages is None else messages
        inbox = target * self.kinds + edge_type
        heard = mean_by(messages, inbox, len(x) * self.kinds)
        return self.linear(torch.cat([heard.view(len(x), -1), x], dim=1))
