"""TRADE with the decoding work of a trained model, and TRADE computed the direct way."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch_geometric.data import Batch

from lightning_modules import TRADE
from lightning_modules.base import Output
from lightning_modules.layers.pointer_generator import PointerGenerator
from lightning_modules.losses import Loss
from lightning_modules.readouts import Decoded
from lightning_modules.trade import GATES


class NeverEnding(PointerGenerator):
    def likeliest(self, rows: Any, histories: Any, lexicon: Any) -> Tensor:
        return super().likeliest(rows, histories, lexicon).clamp(max=lexicon.end - 1)


class GoldGates(TRADE):
    """A model that has barely trained opens no gate, and so would decode nothing. This one writes
    `max_value_words` for every gold value; MultiWOZ's take 2.3 steps on average."""

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.generator = NeverEnding(self.gate.in_features)

    def decode(self, batch: Batch, output: Output) -> dict[str, Decoded]:
        output.logits[self.task] = F.one_hot(batch.y.clamp(min=0), GATES).float()
        return super().decode(batch, output)


class Direct(TRADE):
    """Pads histories and values, and has a probability for every slot, step and word."""

    def forward(self, batch: Batch) -> Output:
        states, summary = self.encode(batch)
        lengths, table = batch.word_count.tolist(), self.encoder.embedding
        history = pad_sequence(states.split(lengths), True)
        words = pad_sequence(batch.tokens.split(lengths), True, -1)[:, None]
        values = batch.value_words.split(batch.value_count.tolist())
        targets = pad_sequence(values, True, -1).unflatten(0, batch.y.shape)
        fed = self.domains(self.slot_domain) + self.names(self.slot_name)
        fed = self.dropout(fed.repeat(len(lengths), 1, 1))
        state, steps, contexts = summary[:, None].expand_as(fed), [], []
        for step in range(targets.size(2) if self.training else self.hparams["max_value_words"]):
            state = self.generator.cell(fed.flatten(0, 1), state.flatten(0, 1)).view_as(fed)
            weights = (state @ history.mT).masked_fill(words < 0, -torch.inf).softmax(2)
            contexts.append(weights @ history)
            switch = self.generator.switch(torch.cat([state, contexts[-1], fed], 2)).sigmoid()
            generated = switch * F.linear(state, table.weight).softmax(2)
            places = words.clamp(min=0).expand_as(weights)
            mixed = generated.scatter_add(2, places, (1 - switch) * weights)
            steps.append(mixed if self.training else mixed.argmax(2))
            fed = table(targets[..., step].clamp(min=0) if self.training else steps[-1])
        features = {"steps": torch.stack(steps, 2), "targets": targets}
        return Output({self.task: self.gate(contexts[0])}, features)

    def task_losses(self, batch: Batch, output: Output) -> dict[str, Loss]:
        probabilities, targets = output.features["steps"], output.features["targets"]
        chosen = probabilities.gather(3, targets.clamp(min=0)[..., None])[targets >= 0]
        gate = self.readouts[self.task].loss(output.logits[self.task], batch)
        return {"gate": gate, "value": Loss.over(-chosen.log().flatten())}

    def decode(self, batch: Batch, output: Output) -> dict[str, Decoded]:
        readout = self.readouts[self.task]
        gates = readout.decode(output.logits[self.task])
        return {self.task: readout.with_values(gates, output.features["steps"], batch)}
