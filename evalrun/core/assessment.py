"""Whether a judge agrees with people well enough, and all that `evalrun calibrate` reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalrun.core.calibration import ENOUGH_LABELS, Calibration
from evalrun.core.text import count
from evalrun.core.transcript import Usage
from evalrun.core.verdict import Outcome


@dataclass(frozen=True)
class Assessment:
    judge: str
    calibration: Calibration
    outcome: Outcome | None
    headline: str
    notes: Sequence[str]
    stored: Calibration | None = None  # of the stored grades, when the same answers were graded again
    usage: Usage | None = None
    from_labels: bool = True  # False for a table, whose answers cannot be graded again


class Requirement(NamedTuple):
    """What CI asks of the judge."""

    agreement: float | None = None
    kappa: float | None = None
    labels: int = ENOUGH_LABELS

    @property
    def is_set(self) -> bool:
        return self.agreement is not None or self.kappa is not None

    def decide(self, found: Calibration, lost: int) -> tuple[Outcome | None, str]:
        """No outcome if nothing was required and nothing was lost."""
        if self.agreement is not None and found.agreement.value < self.agreement - 1e-9:
            return "red", f"Agreement is {found.agreement.value:.1%}, under the required {self.agreement:.1%}."
        if self.kappa is not None and found.kappa and found.kappa.value < self.kappa - 1e-9:
            return "red", f"Kappa is {found.kappa.value:.3f}, under the required {self.kappa:g}."
        if lost:
            return "incomplete", f"The judge could not grade {count(lost, 'answer')}."
        if not self.is_set:
            return None, ""
        if not found.is_random or found.labels < self.labels:
            return "incomplete", f"Passing takes at least {count(self.labels, 'random label')} (see --min-labels)."
        if self.kappa is not None and not found.kappa:
            return "incomplete", "Kappa is undefined while every label is the same."
        return "green", "The judge agrees with people as well as required."
