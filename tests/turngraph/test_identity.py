"""What names a run's default folder."""

from typing import Any

import lightning_modules
from graphs.schema import Schema


class Baseline(lightning_modules.Baseline):
    """The method as a later release might have it."""

    def __init__(self, schema: Schema, novelty: int = 0, **kwargs: Any) -> None:
        super().__init__(schema, **kwargs)


def test_a_new_option_renames_no_folder_until_it_is_used(command, tmp_path):
    options = ("--data=sample", "--model.hidden_size=8", "--trainer.max_epochs=1")
    later = ("fit", f"--model={__name__}.Baseline", *options)
    assert command("fit", "--model=baseline", *options).status == 0
    assert "Resuming" in command(*later).out
    assert "Resuming" not in command(*later, "--model.novelty=1").out
    assert len(list(tmp_path.glob("runs/*"))) == 2
