"""The account of an import: what came in, and what did not."""

from dataclasses import dataclass, field
from pathlib import Path

_PLACES_KEPT = 1000


@dataclass
class Remark:
    times: int = 0
    places: list[str] = field(default_factory=list)


class Remarks(dict[str, Remark]):
    def add(self, what: str, place: str = "") -> None:
        remark = self.get(what) or self.setdefault(what, Remark())
        remark.times += 1
        if place and len(remark.places) < _PLACES_KEPT:
            remark.places.append(place)

    @property
    def total(self) -> int:
        return sum(remark.times for remark in self.values())


@dataclass
class Ledger:
    """Each item that is found is added, present, a duplicate, not sampled or skipped."""

    format: str = ""
    found: int = 0
    added: int = 0
    present: int = 0
    duplicates: int = 0
    not_sampled: int = 0
    turns: int = 0  # in the conversations added
    columns: dict[str, str] = field(default_factory=dict)  # the field that each column went to
    safety: Remarks = field(default_factory=Remarks)  # why cases that were added are safety cases
    skipped: Remarks = field(default_factory=Remarks)
    left_out: Remarks = field(default_factory=Remarks)
    notes: Remarks = field(default_factory=Remarks)
    files: list[Path] = field(default_factory=list)
