"""Names and values as people type them."""

import datetime
import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=4096)
def folded(text: str) -> str:
    """Equal for strings that differ only in case, outer spaces or Unicode form."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Dialogue ID`, `dialogue-id` and `dialogueId` are one name."""
    return re.sub(r"[\s_\-#\ufeff]+", "", folded(name))


def as_typed(value: object) -> str:
    """Spreadsheets and JSON store `7` or `10:30` as numbers; give back what was typed."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if value.is_integer():
            return str(int(value))
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case datetime.time() if not value.second:
            return value.isoformat("minutes")
    return str(value)
