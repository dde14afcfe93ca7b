"""DocRED (Yao et al., ACL 2019) and Re-DocRED: a document is a dialogue of sentences."""

from itertools import accumulate
from pathlib import Path

import msgspec

from datamodules.archives import find_files
from datamodules.corpus import Corpus
from datamodules.files import File
from datamodules.splits import by_split, only_one
from graphs.dialogue import Dialogue, Entity, Mention, Relation, Turn
from graphs.facts import WIKIDATA_ID
from graphs.schema import Schema, Task

# Where a folder holds several files for a split, the first of these is read.
FILE_NAMES = {
    "train": ("train_revised", "train_annotated", "train"),
    "val": ("dev_revised", "dev", "valid_revise", "dev_keys_new"),
    "test": ("test_revised", "test"),
}
PARTIAL_DEV_SETS = ("valid_revise", "dev_keys_new")
NAMES_FILE = "rel_info"


class Vertex(msgspec.Struct):
    """A mention: the tokens `pos` (half open) of sentence `sent_id`."""

    name: str
    sent_id: int
    pos: tuple[int, int]
    type: str = ""


class Fact(msgspec.Struct):
    h: int
    t: int
    r: str
    evidence: list[int] = []


class Document(msgspec.Struct, rename="camel"):
    title: str
    sents: list[list[str]]
    vertex_set: list[list[Vertex]]
    labels: list[Fact] | None = None


def read(path: Path) -> Corpus:
    stems = [NAMES_FILE, *(stem for names in FILE_NAMES.values() for stem in names)]
    found = find_files(
        path, rf"({'|'.join(stems)})\.json", "DocRED (train_annotated.json or train_revised.json)"
    )
    name_files = [file for file in found if file.path.stem.lower() == NAMES_FILE]
    found = [file for file in found if file not in name_files]
    files = {}
    for split, names in FILE_NAMES.items():
        copies = ([file for file in found if file.path.stem.lower() == name] for name in names)
        if preferred := next(filter(None, copies), None):
            files[split] = only_one(preferred)
    files = files or by_split(found)
    documents = {split: file.json(list[Document]) for split, file in files.items()}
    used = {fact.r for split in documents.values() for each in split for fact in each.labels or []}
    labels = _labels(used, only_one(name_files).json(dict[str, str]) if name_files else {})
    splits = {
        split: [_dialogue(document, labels, file) for document in documents[split]]
        for split, file in files.items()
    }
    task = Task("relation", "relation", tuple(labels.values()), "docred_f1", all_pairs=True)
    edition, notes = _edition({split: file.path.stem for split, file in files.items()})
    return Corpus("docred", Schema((task,)), splits, edition, notes=notes)


def _labels(used: set[str], names: dict[str, str]) -> dict[str, str]:
    """Each relation's label: `P17 country` if its name is known, or else `P17`."""
    codes = sorted(used | names.keys(), key=lambda code: (len(code), code))
    return {
        code: f"{code} {names[code]}" if code in names and WIKIDATA_ID.fullmatch(code) else code
        for code in codes
    }


def _edition(stems: dict[str, str]) -> tuple[str, list[str]]:
    notes = [
        f"{stem}.json is only a part of DocRED's dev set: its scores are not comparable."
        for stem in stems.values()
        if stem in PARTIAL_DEV_SETS
    ]
    revised = [split for split, stem in stems.items() if stem.endswith("_revised")]
    if not revised:
        return "official", notes
    notes.append(
        "Re-DocRED has about three times DocRED's facts: scores on the two are not comparable."
    )
    if len(revised) == len(stems):
        return "Re-DocRED", notes
    if "train" in stems and "train" not in revised:
        notes.append("Train has DocRED's sparser labels, so expect low recall.")
    return f"official, with Re-DocRED's {' and '.join(revised)}", notes


def _dialogue(document: Document, labels: dict[str, str], file: File) -> Dialogue:
    place = f"document '{document.title}'"
    # Where each token starts once a sentence is joined by spaces.
    starts = [[0, *accumulate(len(token) + 1 for token in tokens)] for tokens in document.sents]

    def mention(vertex: Vertex) -> Mention:
        first, last = vertex.pos
        offsets = starts[vertex.sent_id] if 0 <= vertex.sent_id < len(starts) else []
        if not 0 <= first < last < len(offsets):
            raise file.error(f"the mention '{vertex.name}' lies outside its sentence.", place)
        return Mention(vertex.sent_id, offsets[first], offsets[last] - 1, vertex.name, vertex.type)

    if not all(document.vertex_set):
        raise file.error("an entity has no mentions.", place)
    entities = [
        Entity(vertices[0].name, vertices[0].type, [mention(vertex) for vertex in vertices])
        for vertices in document.vertex_set
    ]
    dialogue = Dialogue([Turn(" ".join(tokens)) for tokens in document.sents], document.title)
    dialogue.entities = entities
    if document.labels is not None:
        dialogue.relations = _relations(document.labels, labels, entities, file, place)
    return dialogue


def _relations(
    facts: list[Fact], labels: dict[str, str], entities: list[Entity], file: File, place: str
) -> list[Relation]:
    """One record for each pair of entities, with all of its facts."""
    pairs: dict[tuple[int, int], dict[str, list[int]]] = {}
    for fact in facts:
        if not (0 <= fact.h < len(entities) and 0 <= fact.t < len(entities)):
            raise file.error(f"a fact joins entities {fact.h} and {fact.t}: one is missing.", place)
        pairs.setdefault((fact.h, fact.t), {})[labels[fact.r]] = fact.evidence
    return [
        Relation(
            subject=entities[head].name,
            object=entities[tail].name,
            labels=list(evidence),
            subject_type=entities[head].type,
            object_type=entities[tail].type,
            subject_entity=head,
            object_entity=tail,
            evidence={label: turns for label, turns in evidence.items() if turns},
        )
        for (head, tail), evidence in pairs.items()
    ]
