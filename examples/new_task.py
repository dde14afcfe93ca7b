"""A new task, with its own head and metric: sentiment as a number from -1 to 1.

turngraph fit --config cogat/sample --model new_task.Rater --data new_task.Ratings
"""

from msgspec.structs import replace
from torch import nn
from torchmetrics import MeanMetric

from datamodules import SampleDataModule
from graphs.schema import Schema, Task
from lightning_modules import CoGAT, Loss
from lightning_modules.readouts import Readout


class Ratings(SampleDataModule):
    def read(self):
        scale = Task("sentiment", "turn", ("negative", "neutral", "positive"), "closeness")
        return replace(super().read(), schema=Schema((scale,)))


class RatingReadout(Readout):
    """`batch.y` holds each turn's place on the scale, and is negative where it has none."""

    def __init__(self, task):
        super().__init__(task, scores=("closeness",))
        self.error = MeanMetric(nan_strategy="disable")

    def loss(self, logits, batch):
        gold = batch.y[:, 0]
        return Loss.over((logits[:, 0] - (gold - 1)).square(), keep=gold >= 0)

    def decode(self, logits):
        return {"rating": logits[:, 0].float().clamp(-1, 1)}

    def records(self, decoded):
        labels, ratings = self.task.labels, decoded["rating"].tolist()
        return [{"predicted": labels[round(x) + 1], "rating": round(x, 3)} for x in ratings]

    def update(self, decoded, batch):
        gold = batch.y[:, 0]
        self.error.update((decoded["rating"] - (gold - 1)).abs(), weight=gold >= 0)

    def scores(self, calibrate):
        return {"closeness": 1 - self.error.compute().item() / 2}  # Higher must be better.


class Rater(CoGAT):
    def __init__(self, schema: Schema, **kwargs):
        super().__init__(schema, **kwargs)
        self.classifiers = nn.ModuleList([nn.Linear(self.hparams["hidden_size"], 1)])

    def make_readout(self, task):
        return RatingReadout(task)
