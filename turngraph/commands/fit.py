"""`turngraph fit`"""

from turngraph.config import ConfigReader
from turngraph.display import print_messages
from turngraph.stages import fit_in_stages
from turngraph.trainer import quieten_lightning


def main(arguments: list[str]) -> None:
    reader = ConfigReader(
        "turngraph fit",
        "Train a recipe, then score the best weights on val and test. The same command resumes. "
        "`--model.help lightning_modules.CoGAT` lists a method's options.",
    )
    reader.add_training()
    config = reader.read(arguments)
    quieten_lightning()
    print_messages()
    fit_in_stages(config, reader.trainer_arguments)
