"""Facts by name, and a compact record of those seen in training (for DocRED's Ign F1)."""

import base64
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import product

from graphs.dialogue import Entity

WIKIDATA_ID = re.compile(r"P\d+(?= |$)")
FINGERPRINT_BYTES = 6
FINGERPRINT_CHARACTERS = 8


def relation_id(label: str) -> str:
    """`P17` for `P17` and for `P17 country`, so that a model fits data with or without names."""
    return found[0] if (found := WIKIDATA_ID.match(label)) else label


def fingerprints(head: Entity, tail: Entity, label: str) -> Iterator[str]:
    """One for each way of naming the two entities. Letter case counts."""
    for names in product(_names(head), _names(tail)):
        fact = "\0".join((*names, relation_id(label))).encode(errors="surrogatepass")
        yield base64.b64encode(blake2b(fact, digest_size=FINGERPRINT_BYTES).digest()).decode()


def pack(facts: Iterable[str]) -> str:
    return "".join(sorted(set(facts)))


@lru_cache(maxsize=1)
def unpack(packed: str) -> frozenset[str]:
    starts = range(0, len(packed), FINGERPRINT_CHARACTERS)
    return frozenset(packed[start : start + FINGERPRINT_CHARACTERS] for start in starts)


def _names(entity: Entity) -> set[str]:
    return {mention.name or entity.name for mention in entity.mentions} or {entity.name}
