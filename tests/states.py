"""A few dialogues with states, in two domains."""

from graphs.dialogue import Dialogue, Turn
from graphs.schema import Schema, Task


def booking(name, *exchanges):
    """Each exchange is the user's words, the slots that they fill, and the reply."""
    turns, state = [], {}
    for said, filled, reply in exchanges:
        state = state | filled
        turns += [Turn(said, "user", state=state), Turn(reply, "system")]
    return Dialogue(turns, name)


BOOKINGS = [
    booking(
        "inn",
        ("Book the Old Mill Inn.", {"hotel-name": "Old Mill Inn"}, "Which day?"),
        ("Any is fine.", {"hotel-day": "dontcare"}, "Done."),
    ),
    booking(
        "both",
        ("Hello.", {}, "How can I help?"),
        ("The Swan, on Friday.", {"hotel-name": "swan", "hotel-day": "friday"}, "Booked."),
        ("And a cab there at 9:30.", {"taxi-to": "swan", "taxi-time": "9:30"}, "On its way."),
    ),
    booking(
        "cab", ("A cab to the zoo on Monday.", {"taxi-to": "zoo", "taxi-day": "monday"}, "Ok.")
    ),
]
SLOTS = ("hotel-day", "hotel-name", "taxi-day", "taxi-time", "taxi-to")
STATE_TASK = Schema((Task("state", "state", SLOTS, "joint_accuracy"),))
TINY = {"encoder": "bigru", "embedding_size": 16, "hidden_size": 32}
