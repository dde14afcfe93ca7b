"""The DataModule that every corpus extends."""

import logging
import os
from functools import cached_property, partial

import pytorch_lightning as pl

from datamodules.cache import cached_graphs, content_digest
from datamodules.corpus import Corpus
from datamodules.loaders import EvaluationLoader, TrainingLoader
from graphs.builder import GraphBuilder
from graphs.dialogue import Dialogue
from graphs.errors import TurngraphError
from graphs.prefixes import prefix_graphs
from graphs.schema import Schema
from graphs.store import GraphStore

log = logging.getLogger("turngraph")


class DialogueDataModule(pl.LightningDataModule):
    """Serves a corpus as batches of the graphs that the model's builder makes.

    A subclass gives `read`.

    Args:
        path: Where the corpus lies.
        batch_size: Graphs per training step, over all devices together.
        eval_tokens: Tokens per batch and device when scoring; lower it to save memory.
        tasks: The tasks to learn; all of the corpus's by default.
        metrics: Task name to the score that replaces its official one.
    """

    def __init__(
        self,
        path: str | None = None,
        batch_size: int = 16,
        eval_tokens: int = 8192,
        tasks: list[str] | None = None,
        metrics: dict[str, str] | None = None,
    ) -> None:
        super().__init__()
        if batch_size < 1:
            raise TurngraphError(f"--data.batch_size must be 1 or more, not {batch_size}.")
        self.path = path
        self.batch_size = batch_size
        self.eval_tokens = eval_tokens
        self.tasks = tasks
        self.metrics = metrics or {}
        self._builder: GraphBuilder | None = None
        self._stores: dict[str, GraphStore] = {}

    def read(self) -> Corpus:
        """The dialogues of each split, and their schema."""
        raise NotImplementedError

    @cached_property
    def corpus(self) -> Corpus:
        return self.read()

    @cached_property
    def schema(self) -> Schema:
        schema = self.corpus.schema.with_metrics(self.metrics)
        return schema.select(self.tasks) if self.tasks else schema

    @cached_property
    def digest(self) -> str:
        """Changes with the dialogues, not with where or how they are stored."""
        return content_digest(self.corpus.splits)

    def dialogues(self, split: str) -> list[Dialogue]:
        if not self.corpus.splits.get(split):
            raise TurngraphError(
                f"{self.path or self.corpus.name} has no {split} split. "
                "Point --data.path at a copy that has one."
            )
        return self.corpus.splits[split]

    def use(self, builder: GraphBuilder) -> None:
        """Serve this builder's graphs. A Trainer hands over its model's builder by itself."""
        if builder is not self._builder:
            self._builder, self._stores = builder, {}

    @property
    def builder(self) -> GraphBuilder:
        if self._builder is None:
            raise TurngraphError("No builder yet: call `datamodule.use(model.builder)` first.")
        return self._builder

    def setup(self, stage: str) -> None:
        if self.trainer is not None:
            self.use(self.trainer.lightning_module.builder)  # type: ignore[arg-type]
        if stage == "fit":
            self.builder.fit(self.dialogues("train"))

    def graphs(self, split: str) -> GraphStore:
        if split not in self._stores:
            store = self._stores[split] = cached_graphs(self.dialogues(split), self.builder.build)
            if store.shortened:
                log.info(
                    f"{store.shortened} of {len(store)} {split} inputs were shortened "
                    f"to {self.builder.max_tokens} tokens."
                )
        return self._stores[split]

    def prefix_graphs(self, split: str) -> GraphStore:
        return cached_graphs(self.dialogues(split), partial(prefix_graphs, self.builder))

    def train_dataloader(self) -> TrainingLoader:
        return TrainingLoader(
            self._labelled_graphs("train"),
            self.batch_size,
            seed=int(os.environ.get("PL_GLOBAL_SEED", 0)),
            current_epoch=lambda: self.trainer.current_epoch if self.trainer else 0,
            **self._place(),
        )

    def val_dataloader(self) -> EvaluationLoader:
        return self._evaluation_loader(self._labelled_graphs("val"))

    def test_dataloader(self) -> list[EvaluationLoader]:
        """The test split, then its prefixes if the task is also scored on those."""
        stores = [self.graphs("test")]
        conversational = any(task.conversational for task in self.builder.schema.tasks)
        if conversational and len(stores[0].labelled()):
            stores.append(self.prefix_graphs("test"))
        return [self._evaluation_loader(store) for store in stores]

    def predict_dataloader(self) -> EvaluationLoader:
        return self._evaluation_loader(self.graphs("test"))

    def _labelled_graphs(self, split: str) -> GraphStore:
        if not len(self.graphs(split).labelled()):
            tasks = ", ".join(task.name for task in self.builder.schema.tasks)
            raise TurngraphError(f"The {split} split has no labels for {tasks}; label some of it.")
        return self.graphs(split)

    def _evaluation_loader(self, store: GraphStore) -> EvaluationLoader:
        return EvaluationLoader(store, self.eval_tokens, **self._place())

    def _place(self) -> dict[str, int]:
        if self.trainer is None:
            return {}
        return {"rank": self.trainer.global_rank, "world_size": self.trainer.world_size}
