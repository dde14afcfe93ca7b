"""The fixed labels of a published corpus, and the codes that its files use for them."""

from collections.abc import Mapping

from datamodules.files import File
from graphs.errors import unknown_name
from graphs.schema import Task
from graphs.spelling import folded


class Codebook:
    """Reads a task's labels, each written as itself or as a code, in any letter case."""

    def __init__(self, task: Task, codes: Mapping[str, str] | None = None) -> None:
        self.task = task
        spellings = {label: label for label in task.labels} | dict(codes or {})
        self.labels = {folded(code): label for code, label in spellings.items()}

    def label(self, code: str, file: File, place: str) -> str:
        if label := self.labels.get(folded(code)):
            return label
        raise file.error(str(unknown_name(self.task.name, code, self.labels)), place)

    def read(self, code: str | None, file: File, place: str) -> dict[str, str]:
        """An entry for `Turn.labels`, or none when the code is blank."""
        return {self.task.name: self.label(code, file, place)} if code and code.strip() else {}
