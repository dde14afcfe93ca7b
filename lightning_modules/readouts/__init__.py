"""One readout per task kind."""

from lightning_modules.readouts.base import Decoded, Readout
from lightning_modules.readouts.relation import RelationReadout
from lightning_modules.readouts.turn import OneVersusRestReadout, TurnReadout

__all__ = ["Decoded", "OneVersusRestReadout", "Readout", "RelationReadout", "TurnReadout"]
