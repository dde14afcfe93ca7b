"""DialogRE (Yu et al., ACL 2020): relations between pairs of arguments in Friends scenes."""

import re
from pathlib import Path

import msgspec

from datamodules.archives import find_files
from datamodules.corpus import Corpus
from datamodules.files import File
from datamodules.splits import ANY_SPLIT, by_split
from graphs.dialogue import Dialogue, Relation, Turn
from graphs.schema import Schema, Task

# In the order of `rid`, from 1. The next id is "unanswerable": no relation.
RELATIONS = (
    "per:positive_impression", "per:negative_impression", "per:acquaintance", "per:alumni",
    "per:boss", "per:subordinate", "per:client", "per:dates", "per:friends", "per:girl/boyfriend",
    "per:neighbor", "per:roommate", "per:children", "per:other_family", "per:parents",
    "per:siblings", "per:spouse", "per:place_of_residence", "per:place_of_birth",
    "per:visited_place", "per:origin", "per:employee_or_member_of", "per:schools_attended",
    "per:works", "per:age", "per:date_of_birth", "per:major", "per:place_of_work", "per:title",
    "per:alternate_names", "per:pet", "gpe:residents_of_place", "gpe:births_in_place",
    "gpe:visitors_of_place", "org:employees_or_members", "org:students",
)  # fmt: skip
UNANSWERABLE = len(RELATIONS) + 1
RELATION = Task("relation", "relation", RELATIONS, "f1", conversational=True)
# The editions share their file names and differ in their numbers of pairs.
PAIR_COUNTS = {
    "v1": {"train": 5963, "val": 1928, "test": 1858},
    "v2": {"train": 5997, "val": 1914, "test": 1862},
    "v2-cn": {"train": 6660, "val": 2125, "test": 2101},
}
SPEAKER_PREFIX = re.compile(r"([^:]+): ?(.*)", re.DOTALL)


class Pair(msgspec.Struct):
    x: str
    y: str
    rid: list[int] | None = None
    t: list[str] = []
    x_type: str = ""
    y_type: str = ""


def read(path: Path) -> Corpus:
    found = find_files(path, rf"{ANY_SPLIT}\.json", "DialogRE (train.json, dev.json, test.json)")
    # The authors' repository holds all three editions.
    found = [file for file in found if "data_v2/en/" in file.path.as_posix()] or found
    splits = {split: _read_split(file, split) for split, file in by_split(found).items()}
    counts = {
        split: sum(len(dialogue.relations or []) for dialogue in dialogues)
        for split, dialogues in splits.items()
    }
    edition = next(
        (name for name, known in PAIR_COUNTS.items() if counts.items() <= known.items()), "modified"
    )
    corpus = Corpus("dialogre", Schema((RELATION,)), splits, edition)
    if edition != "v2":
        corpus.notes.append(
            f"This edition of DialogRE ({edition}) has other pairs than v2 in English, "
            "so its scores are not comparable with those published on v2."
        )
    return corpus


def _read_split(file: File, split: str) -> list[Dialogue]:
    return [
        Dialogue(
            [_turn(line) for line in lines],
            f"{split}-{position}",
            relations=[_relation(pair, file, f"dialogue {position + 1}") for pair in pairs],
        )
        for position, (lines, pairs) in enumerate(file.json(list[tuple[list[str], list[Pair]]]))
    ]


def _turn(line: str) -> Turn:
    prefixed = SPEAKER_PREFIX.fullmatch(line)
    if not prefixed:
        return Turn(line)
    speaker, text = prefixed.groups()
    names = [name.strip() for name in speaker.split(",")]
    return Turn(text, speaker, names if len(names) > 1 else [])


def _relation(pair: Pair, file: File, place: str) -> Relation:
    relation = Relation(pair.x, pair.y, subject_type=pair.x_type, object_type=pair.y_type)
    if pair.rid is None:
        return relation
    if not all(1 <= rid <= UNANSWERABLE for rid in pair.rid):
        raise file.error(f"`rid` runs from 1 to {UNANSWERABLE}, but is {pair.rid}.", place)
    relation.labels = [RELATIONS[rid - 1] for rid in dict.fromkeys(pair.rid) if rid != UNANSWERABLE]
    relation.triggers = {
        RELATIONS[rid - 1]: trigger
        for rid, trigger in zip(pair.rid, pair.t, strict=False)
        if trigger and rid != UNANSWERABLE
    }
    return relation
