"""The spellings in which dialogue states are scored: plain, or TRADE's for MultiWOZ.

Utterances and values go through the same function, so that a value can be copied word by word.
"""

import re
import string
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

Spelling = Literal["plain", "multiwoz"]
# No model predicts this slot of MultiWOZ, but TRADE's published scores count it in the gold states.
UNTRACKED_SLOT = "hospital-department"

UNSPACED = r"\u0e00-\u0eff\u3001-\u30ff\u3400-\u9fff\uff01-\uff0f\uff1a-\uff1f"
PUNCTUATION = re.escape(string.punctuation + "¡¿«»“”„‘…–—،؟।")
LETTERS = rf"[^\s{UNSPACED}{PUNCTUATION}]+"
# Times, prices, codes and addresses stay whole; unspaced scripts go by character.
PLAIN_WORD = re.compile(rf"{LETTERS}(?:(?:[-:./@_+&]|'(?!s\b)|,(?=\d)){LETTERS})*|'s\b|\S")
NEEDLESS_SPACE = re.compile(rf" (?='s\b|[{UNSPACED}])|(?<=[{UNSPACED}$#]) ")

NUMBER_WORDS = "one two three four five six seven eight nine ten eleven twelve"
PLURALS = (
    "area breakfast constraint hotel hour include kid location meal place price range rating "
    "requirement restaurant specification venue"
)
SUBSTITUTES = {
    **{word: str(number) for number, word in enumerate(NUMBER_WORDS.split(), 1)},
    **{f"{stem}s": f"{stem} -s" for stem in PLURALS.split()},
    **{f"{stem}ly": f"{stem} -ly" for stem in ("cheap", "expensive", "moderate")},
    **{
        f"{verb}n't": f"{verb} not"
        for verb in ("are", "could", "did", "do", "does", "is", "was", "were")
    },
    "can't": "cannot",
    "won't": "will not",
    "i'm": "i am",
    "i'd": "i would",
    "i've": "i have",
    "we've": "we have",
    "you'd": "you would",
    "you'll": "you will",
    "you're": "you are",
    "they're": "they are",
    "there're": "there are",
    "cheaper": "cheap -er",
    "children": "child -s",
    "anywhere": "any where",
    "pricerange": "price range",
}
CHARACTERS = str.maketrans({"‘": "'", "’": "'", ";": ",", "/": " and "} | dict.fromkeys('"@()<>'))
REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\bb ?(&| and ) ?b\b", "bed and breakfast"),
        # A suffix that is already split off stays so: normalising twice changes nothing.
        (r"(?<=\S)-|-(?!(s|ly|er)(\s|$))", " "),
        (r"(?<!\d)[?.,!]|[?.,!](?!\d)", r" \g<0> "),
        (r"'s", " 's"),
        (r"(?<!\S)'+|'+(?!\S)", " "),
    )
]
ADJACENT_INTEGERS = re.compile(r"(?<!\S)\d+( \d+)+(?!\S)")


def normalise(text: str) -> str:
    """Lower-case words and punctuation, separated by single spaces.

    >>> normalise("I'd like two moderately-priced B&B rooms.")
    'i would like 2 moderate -ly priced bed and breakfast rooms .'
    """
    text = text.lower().translate(CHARACTERS)
    for pattern, replacement in REWRITES:
        text = pattern.sub(replacement, text)
    words: list[str] = []
    for word in text.split():
        substitute = SUBSTITUTES.get(word, word)
        # "Restaurant Two Two" is `restaurant 2 two` in the labels that scores are published on.
        words.append(word if substitute.isdigit() and words[-1:] == [substitute] else substitute)
    text = " ".join(words).replace("good bye", "goodbye")
    return ADJACENT_INTEGERS.sub(lambda integers: integers[0].replace(" ", ""), text)


@lru_cache(maxsize=2**17)
def split_words(text: str, spelling: Spelling) -> tuple[str, ...]:
    """The words that a value is made of, or that it may be copied from."""
    if spelling == "multiwoz":
        words = normalise(text).split()
    else:
        words = PLAIN_WORD.findall(text.lower().replace("’", "'"))
    return tuple(map(sys.intern, words))


def join_words(words: Iterable[str]) -> str:
    return NEEDLESS_SPACE.sub("", " ".join(words))
