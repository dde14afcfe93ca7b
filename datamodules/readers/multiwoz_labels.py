"""MultiWOZ's 30 slots and their values, in one spelling whatever the edition."""

import re
from collections.abc import Iterable
from functools import lru_cache

from graphs.state_text import UNTRACKED_SLOT, normalise

SLOTS_OF_DOMAIN = {
    "attraction": "area, name, type",
    "hotel": "area, book day, book people, book stay, internet, name, parking, pricerange, "
    "stars, type",
    "restaurant": "area, book day, book people, book time, food, name, pricerange",
    "taxi": "arriveby, departure, destination, leaveat",
    "train": "arriveby, book people, day, departure, destination, leaveat",
}
SLOTS = tuple(
    f"{domain}-{name}" for domain, names in SLOTS_OF_DOMAIN.items() for name in names.split(", ")
)
DOMAINS = (*SLOTS_OF_DOMAIN, "hospital", "police")

UNSET = ("", "not mentioned")
RESPELLINGS = {
    "dontcare": ("dont care", "do not care", "do n't care", "does not care", "doesnt care"),
    "guest house": ("guesthouse", "guesthouses", "guest houses"),
    "nightclub": ("night club", "night clubs", "nightclubs"),
    "concert hall": ("concerthall",),
    "swimming pool": ("swimmingpool", "pool"),
    "multiple sports": ("mutliple sports", "mutiple sports", "sports"),
    "museum": ("musuem", "museums"),
    "church": ("churches",),
    "college": ("colleges",),
    "centre": ("center", "center of town", "centre of town", "centre of cambridge", "town centre"),
    "moderate": ("moderate -ly",),
    "hotel": ("hotel -s",),
}
REPAIRS = {wrong: right for right, wrongs in RESPELLINGS.items() for wrong in wrongs}
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# Slots that have few values, by their name or its last word.
CHOICES = {
    "area": ("centre", "east", "north", "south", "west"),
    "day": DAYS,
    "hotel-type": ("guest house", "hotel"),
    "internet": ("no", "yes"),
    "parking": ("no", "yes"),
    "pricerange": ("cheap", "expensive", "moderate"),
    "stars": tuple("012345"),
}


def _letters(slot: str) -> str:
    return re.sub("semi|[^a-z]", "", slot.lower())


SLOT_BY_LETTERS = {_letters(slot): slot for slot in (*SLOTS, UNTRACKED_SLOT)}


@lru_cache(maxsize=1024)
def slot_name(spelling: str) -> str | None:
    """`train-leaveat` for `train-semi-leaveAt` or `train-leave at`; `None` for other slots."""
    return SLOT_BY_LETTERS.get(_letters(spelling))


@lru_cache(maxsize=16_384)
def repaired_value(slot: str, raw: str) -> str:
    """The value normalised like the text, with typos mended; `none` if it cannot fill `slot`."""
    value = normalise(raw)
    value = REPAIRS.get(value, value)
    choices = CHOICES.get(slot) or CHOICES.get(re.split("[- ]", slot)[-1])
    if not choices or value in (*choices, "dontcare", "none"):
        return value
    if value == "free" and "yes" in choices:
        return "yes" if slot == "hotel-internet" else value
    if re.search(r"[|<>$]", raw):  # Alternatives, and prices, stay as they are written.
        return value
    # A value cut short ("y"), or with a word to spare ("4 star"), when only one choice fits.
    fitting = [choice for choice in choices if choice.startswith(value) or choice in value.split()]
    return fitting[0] if len(fitting) == 1 else "none"


def clean_state(values: Iterable[tuple[str, str]]) -> dict[str, str]:
    """A state from slots and values as any edition writes them."""
    return {
        slot: value
        for spelling, raw in values
        if raw.strip() not in UNSET
        and (slot := slot_name(spelling))
        and (value := repaired_value(slot, raw))
    }
