import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphs.state_text import normalise


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "I’d like a moderately-priced B&B.",
            "i would like a moderate -ly priced bed and breakfast .",
        ),
        ("Queen's (north); Mon/Tue?", "queen s north , mon and tue ?"),
        ("It's 4.50, 'cheap' at 10:30!", "it s 4.50 , cheap at 10:30 !"),
        ("two 3 nights", "23 nights"),
        ("Hotel Six Six", "hotel 6 six"),
        ("Où est l'hôtel", "où est l'hôtel"),
    ],
)
def test_normalise(text, expected):
    assert normalise(text) == expected


WORDS = ["two", "2", "Hotels", "cheaper", "don't", "Bo's", "well-known", "b&b", "9.5", "ok?", "/"]


@given(st.lists(st.sampled_from(WORDS), max_size=6))
def test_normalised_text_is_left_alone(words):
    once = normalise(" ".join(words))
    assert normalise(once) == once
