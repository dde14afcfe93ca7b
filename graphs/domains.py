"""Slots are named `domain-name`. A selection of domains travels in `Dialogue.extra`."""

from graphs.dialogue import Dialogue

# The domains whose slots are learned and scored. Without this key, all are.
TRACKED = "tracked_domains"
# The domains that are scored apart from those. Slots of neither kind are unlabelled.
OTHERS = "other_domains"


def split_slot(slot: str) -> tuple[str, str]:
    """The domain and the name. A slot with no hyphen has the empty domain."""
    domain, hyphen, name = slot.partition("-")
    return (domain, name) if hyphen else ("", slot)


def domain_of(slot: str) -> str:
    return split_slot(slot)[0]


def domains_of(dialogue: Dialogue) -> set[str]:
    """What a dialogue is about: its `domains` where it lists them, or else those of its states."""
    if isinstance(listed := dialogue.extra.get("domains"), list):
        return set(map(str, listed))
    return set(map(domain_of, {slot for turn in dialogue.turns for slot in turn.state or ()}))
