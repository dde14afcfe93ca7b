"""Text to token ids, by whole words or by a pretrained encoder's sub-words."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import tokenizers

RESERVED_MARKERS = 2


@dataclass(frozen=True)
class Frame:
    """The special tokens around and between the parts of an encoder's input."""

    opening: tuple[int, ...] = ()
    separator: tuple[int, ...] = ()
    closing: tuple[int, ...] = ()


class Tokenizer(ABC):
    """Gives the ids of plain text. Special tokens are the builder's to add, from `frame`.

    Attributes:
        max_length: The longest input that the encoder takes, if it has a limit.
    """

    frame: Frame
    max_length: int | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...

    @abstractmethod
    def offsets(self, text: str) -> list[tuple[int, int]]:
        """The characters that each token of `text` covers."""

    def fit(self, texts: Iterable[str]) -> None:  # noqa: B027
        """Learn a vocabulary from training text, unless there is one already."""

    def marker(self, number: int) -> int:
        """An id beyond the vocabulary, which no text can produce."""
        return range(len(self), len(self) + RESERVED_MARKERS)[number]


class WordTokenizer(Tokenizer):
    """Lower-cased words and punctuation marks. Unspaced scripts go by character."""

    UNKNOWN = 0
    SPECIAL_WORDS = ("[unknown]", "[separator]")
    _UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
    # Combining marks are not \w, yet Indic, Arabic and decomposed Latin words are full of them.
    _LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0dff])"
    WORD = re.compile(rf"<\w+>|[#@]?{_LETTER}+(?:['’]{_LETTER}+)*|\S")

    frame = Frame(separator=(1,))

    def __init__(self, counts: dict[str, int] | None = None) -> None:
        self.adopt(counts or {})

    def adopt(self, counts: dict[str, int]) -> None:
        self.counts = counts
        self.words = [*self.SPECIAL_WORDS, *counts]
        self.ids = {word: number for number, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def split(self, text: str) -> list[str]:
        return [word.lower() for word in self.WORD.findall(text.replace("’", "'"))]

    def fit(self, texts: Iterable[str]) -> None:
        if self.counts:
            return
        # No word spans a space, so each distinct chunk needs splitting only once.
        counts: Counter[str] = Counter()
        for chunk, count in Counter(chunk for text in texts for chunk in text.split()).items():
            for word in self.split(chunk):
                counts[word] += count
        self.adopt(dict(sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return [[self.ids.get(word, self.UNKNOWN) for word in self.split(text)] for text in texts]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        return [match.span() for match in self.WORD.finditer(text)]


class SubwordTokenizer(Tokenizer):
    """A pretrained tokeniser. "[SEP]" or "</s>" typed by a user stays ordinary text."""

    def __init__(self, backend: tokenizers.Tokenizer, max_length: int) -> None:
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True
        self.backend = backend
        self.max_length = max_length
        self._size = max(backend.get_vocab().values()) + 1

        probe = backend.encode("a", "a")
        first, second = (
            [position for position, part in enumerate(probe.sequence_ids) if part == number]
            for number in (0, 1)
        )
        self.frame = Frame(
            opening=tuple(probe.ids[: first[0]]),
            separator=tuple(probe.ids[first[-1] + 1 : second[0]]),
            closing=tuple(probe.ids[second[-1] + 1 :]),
        )

    def __reduce__(self) -> tuple[type, tuple[tokenizers.Tokenizer, int | None]]:
        # The backend forgets `encode_special_tokens` when it is copied.
        return type(self), (self.backend, self.max_length)

    def __len__(self) -> int:
        return self._size

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        encodings = self.backend.encode_batch_fast(list(texts), add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        return list(self.backend.encode(text, add_special_tokens=False).offsets)
