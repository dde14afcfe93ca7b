"""`turngraph prepare`"""

import logging
from pathlib import Path

from datamodules.paths import cache_root
from turngraph.config import ConfigReader
from turngraph.display import print_messages, show_corpus
from turngraph.stages import first_stage, supply_knowledge
from turngraph.training import make_model_and_data

log = logging.getLogger("turngraph")


def main(arguments: list[str]) -> None:
    reader = ConfigReader(
        "turngraph prepare",
        "Download a recipe's corpus and encoder and build its graphs, so that `fit` with the same "
        "options needs no network.",
    )
    reader.add_training()
    config = reader.read(arguments)
    print_messages()
    model, data = make_model_and_data(config)
    supply_knowledge(model)
    if stage := first_stage(config, model, Path()):
        # The second stage's graphs hold vectors from an encoder that is not trained yet.
        model, data = make_model_and_data(stage)
    show_corpus(data.corpus)
    data.use(model.builder)
    data.setup("fit")
    sizes = ", ".join(f"{len(data.graphs(split)):,} {split}" for split in data.corpus.splits)
    if "test" in data.corpus.splits:
        data.test_dataloader()
    log.info(f"Graphs: {sizes}; cached in {cache_root()}.")
    if model.encoder.pretrained:
        log.info("On a node with no network, set HF_HUB_OFFLINE=1.")
