"""Which split a file belongs to, and seeded splits where the data has none."""

import random
import re
from collections.abc import Callable, Iterable, Sequence

from datamodules.corpus import SPLITS
from datamodules.files import File
from graphs.dialogue import Dialogue
from graphs.errors import TurngraphError

HELD_OUT_SHARE = 0.1
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "development"), "val"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}
ANY_SPLIT = f"({'|'.join(SPLIT_NAMES)})"


def split_in_name(name: str) -> str | None:
    """`val` for `dev_sent_emo.csv` or `chatsDev.csv`; `None` unless one split is named."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    named = {SPLIT_NAMES[word.lower()] for word in words if word.lower() in SPLIT_NAMES}
    return named.pop() if len(named) == 1 else None


def only_one(files: Sequence[File]) -> File:
    """The one file among copies, such as an archive's member and its unpacked twin."""
    first, *others = files
    if any(other.content() != first.content() for other in others):
        folders = list(dict.fromkeys(str(file.path.parent) for file in files))
        choices = folders if len(folders) > 1 else [str(file.path) for file in files]
        raise TurngraphError(f"Found several editions. Give one of: {', '.join(choices)}.")
    return first


def by_split(
    files: Iterable[File], split_of: Callable[[str], str | None] = split_in_name
) -> dict[str, File]:
    """One file for each split. A file whose name gives no split is a test set."""
    groups: dict[str, list[File]] = {split: [] for split in SPLITS}
    for file in files:
        groups[split_of(file.path.name) or "test"].append(file)
    return {split: only_one(group) for split, group in groups.items() if group}


def hold_out(
    train: list[Dialogue], names: Sequence[str], seed: int, is_labelled: Callable[[Dialogue], bool]
) -> dict[str, list[Dialogue]]:
    """Move a tenth of the labelled dialogues to each of `names`, while train keeps one."""
    candidates = [position for position, dialogue in enumerate(train) if is_labelled(dialogue)]
    random.Random(seed).shuffle(candidates)
    size = max(1, round(len(candidates) * HELD_OUT_SHARE))
    destination: dict[int, str] = {}
    for name in names:
        if len(candidates) > size:
            destination |= dict.fromkeys(candidates[:size], name)
            del candidates[:size]
    splits: dict[str, list[Dialogue]] = {}
    for position, dialogue in enumerate(train):
        splits.setdefault(destination.get(position, "train"), []).append(dialogue)
    return splits


def with_val(
    splits: dict[str, list[Dialogue]],
    notes: list[str],
    seed: int,
    is_labelled: Callable[[Dialogue], bool],
) -> dict[str, list[Dialogue]]:
    """`splits` with a val part taken from train if it has none, which is added to `notes`."""
    if "train" in splits and "val" not in splits:
        splits = splits | hold_out(splits["train"], ["val"], seed, is_labelled)
        if "val" in splits:
            notes.append(
                f"The data has no val split: {len(splits['val']):,} of train's dialogues are "
                f"held out (split_seed {seed})."
            )
    return {split: splits[split] for split in SPLITS if split in splits}
