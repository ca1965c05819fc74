"""What a model is given of a record in a PSS/E dynamics file.

A model that such a file may name lists its fields, after the bus, the model's name and the machine's ID.
A `Diagram` also gives their defaults there:

    dyr_fields = "TATB=0.4 TB=5 K=20 TE=1 EMIN=-99 EMAX=99"

These are the model's parameters, unless it has a static method `from_dyr(record)` that returns them, or
None to skip the record. The reader fills in each mandatory link to the generator's bus or other devices.
"""

from typing import Any, Protocol

from uqlib.grid.job import Idx


class DyrRecord(Protocol):
    values: dict[str, Any]  # by the names in `dyr_fields`: numbers, but for names that end in ID
    generator: dict[str, Any]  # the power flow's generator, as a row of ANDES's PV or Slack
    bus: dict[str, Any]  # the row of its bus

    def device(self, group: str, bus: Any = None, machine: Any = None) -> dict[str, Any] | None:
        """The row of this generator's device in one of ANDES's groups, or of another generator's."""

    def branch(self, bus1: Any, bus2: Any, circuit: Any) -> Idx | None:
        """The idx of a Line, whichever of its ends is named first."""

    def note(self, name: str, what: str) -> None:
        """Tell the user how the record was read."""

    def depart(self, name: str, what: str) -> None:
        """Report that the record is not simulated as written, which the user must accept by `name`."""

    def skip(self, lacking: str) -> None:
        """Report that the record is left out, as its generator has no device of this group."""
