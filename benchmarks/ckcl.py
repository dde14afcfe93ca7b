"""CKCL at the published sizes, as it ships and computed the straightforward way.

The vectors are noise, which costs the backbone the same as RoBERTa-large's and COMET's would.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch_geometric.data import Batch

from graphs.builder import GraphBuilder
from lightning_modules import CKCL
from lightning_modules.backbones import Backbone, Cosmic, Turns
from lightning_modules.base import Output
from lightning_modules.encoders.words import WordEncoder
from lightning_modules.knowledge import KnowledgeSource
from lightning_modules.knowledge.controls import ZeroedKnowledge
from lightning_modules.layers.packing import Packing

TEXT_SIZE, KNOWLEDGE_SIZE = 1024, 768


class NoiseEncoder(WordEncoder):
    pretrained = True

    def __init__(self) -> None:
        super().__init__("gru", embedding_size=2, width=2, dropout=0)
        self.width = TEXT_SIZE

    def summarise_layers(self, tokens: Tensor, packing: Packing, layers: int) -> Tensor:
        return torch.randn(len(packing), layers, self.width)


class NoiseKnowledge(ZeroedKnowledge):
    def infer(self, texts: Sequence[str], device: torch.device) -> Tensor:
        return super().infer(texts, device).normal_()


class PublishedSize(CKCL):
    def make_builder(self, source: KnowledgeSource | None = None) -> GraphBuilder:
        self.encoder = NoiseEncoder()
        return super().make_builder(NoiseKnowledge(KNOWLEDGE_SIZE))


class PaddedDirection(nn.Module):
    def __init__(self, like: Cosmic) -> None:
        super().__init__()
        u, h, k = like.read_text.out_features, like.context.size, KNOWLEDGE_SIZE
        self.g, self.n = nn.GRUCell(u + 2 * h, h), nn.GRUCell(k + h, h)
        self.own_q, self.other_q = nn.GRUCell(k + h, h), nn.GRUCell(k + h, h)
        self.own_r, self.other_r = nn.GRUCell(u + k + h, h), nn.GRUCell(u + k + h, h)
        self.e = nn.GRUCell(u + 3 * h, like.emotion.size)
        self.matching, self.drop = like.attention == "matching", like.recurrent_dropout
        self.score = nn.Linear(u, h) if self.matching else nn.Linear(h, 1, bias=False)

    def forward(self, us: Tensor, knowledge: Tensor, speakers: Tensor, attends: Tensor) -> Tensor:
        """All are [steps, dialogues, ...]; `speakers` is one-hot."""
        _, dialogues, people = speakers.shape
        g, e = (us.new_zeros(dialogues, cell.hidden_size) for cell in (self.g, self.e))
        q = r = n = g.unsqueeze(1).expand(-1, people, -1)
        history, emotions = [], []

        def for_everyone(cell: nn.GRUCell, inputs: list[Tensor], states: Tensor) -> Tensor:
            each = torch.cat(inputs, 1).repeat_interleave(people, 0)
            return cell(each, states.flatten(0, 1)).view(dialogues, people, -1)

        for u, known, who, attend in zip(us, knowledge, speakers[..., None], attends, strict=True):
            x_intent, x_effect, x_react, o_effect, o_react = known.unbind(1)
            q_s, r_s, n_s = ((states * who).sum(1) for states in (q, r, n))
            g = self.g(torch.cat([u, q_s, r_s], 1), g)
            c = torch.zeros_like(g)
            if history:
                earlier = torch.stack(history, 1)
                query = self.score(u).unsqueeze(2) if self.matching else None
                scores = self.score(earlier) if query is None else (earlier @ query).tanh()
                c = (scores.softmax(1) * earlier).sum(1) * attend.unsqueeze(1)
            q_s = self.own_q(torch.cat([x_effect, c], 1), q_s)
            r_s = self.own_r(torch.cat([u, x_react, c], 1), r_s)
            n_s = self.n(torch.cat([x_intent, q_s], 1), n_s)
            q = for_everyone(self.other_q, [o_effect, q_s], q).lerp(q_s.unsqueeze(1), who)
            r = for_everyone(self.other_r, [u, o_react, r_s], r).lerp(r_s.unsqueeze(1), who)
            n = n.lerp(n_s.unsqueeze(1), who)
            e = self.e(torch.cat([u, q_s, r_s, n_s], 1), e)
            g, q, r, n, e = map(self.drop, (g, q, r, n, e))
            history.append(g)
            emotions.append(e)
        return torch.stack(emotions)


class PaddedCosmic(Backbone):
    """It leaves out IEMOCAP's final attention, which favours it a little."""

    def __init__(self, like: Cosmic) -> None:
        super().__init__()
        self.read_text, self.output = like.read_text, like.output
        self.directions = nn.ModuleList(PaddedDirection(like) for _ in range(like.directions))
        self.mask_context = like.mask_context  # type: ignore[method-assign]

    def forward(self, turns: Turns) -> Tensor:
        counts = turns.turn_count.tolist()
        speakers = nn.functional.one_hot(turns.speaker, int(turns.speaker_count.max())).float()
        inputs = (self.read_text(turns.text), turns.knowledge, speakers, turns.attends)
        emotions = []
        for backwards, direction in enumerate(self.directions):
            axes = [0] * backwards
            e = direction(*(pad_sequence([d.flip(axes) for d in x.split(counts)]) for x in inputs))
            emotions.append(torch.cat([e[:n, d].flip(axes) for d, n in enumerate(counts)]))
        return self.output(torch.cat(emotions, 1)).relu()


class Straightforward(PublishedSize):
    """A padded batch, one direction after the other, an `nn.GRUCell` for every state with its
    whole input at every step, and a pass for each mask."""

    def make_backbone(self) -> Backbone:
        return PaddedCosmic(super().make_backbone())  # type: ignore[arg-type]

    def pseudo_labels(
        self, batch: Batch, output: Output, masks: Sequence[str]
    ) -> dict[str, Tensor]:
        one_pass = super().pseudo_labels
        return {name: one_pass(batch, output, [name])[name] for name in masks}
