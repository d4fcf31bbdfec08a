"""What the history keeps of a baseline: each case's means, and enough to tell later whether they compare."""

from statistics import fmean

from msgspec import field

from evalrun.core.results import DEFAULT_SCALE, OVERALL, CaseResult, Kind, Results, RubricStamp, Sample
from evalrun.core.spending import spending_of
from evalrun.core.transcript import Record

# Each digest is only ever compared with one other, so a few characters will do.
DIGEST_LENGTH = 8


class CaseEntry(Record, tag_field="type", tag="case"):
    id: str
    fingerprint: tuple[str, str, str]  # input, expected behaviour, checks
    samples: int
    kind: Kind = "normal"
    rubric: str | None = None
    scale: tuple[float, float] = DEFAULT_SCALE
    threshold: float | None = None  # of "overall"
    scores: dict[str, float] = field(default_factory=dict)  # means by criterion
    check_rate: float | None = None

    @property
    def overall(self) -> float | None:
        return self.scores.get(OVERALL)

    @property
    def out_of_ten(self) -> float | None:
        low, high = self.scale
        return None if self.overall is None else 10 * (self.overall - low) / (high - low)


class Release(Record, tag_field="type", tag="release"):
    label: str
    date: str
    case_count: int  # shows whether lines were lost
    rubrics: dict[str, RubricStamp] = field(default_factory=dict)
    retired: dict[str, str] = field(default_factory=dict)  # id to reason
    median_seconds: float | None = None
    agent_cost: float | None = None  # US dollars an answer
    cases: dict[str, CaseEntry] = field(default_factory=dict)


def release_of(baseline: Results, measured: list[Sample], label: str, date: str) -> Release:
    """`measured` gives time and cost. Only some samples may have them, as a baseline does not always keep them."""
    spending = spending_of(measured)
    priced = sum(sample.agent is not None and sample.agent.cost is not None for sample in measured)
    cost, seconds = spending.agent.cost, spending.median_seconds
    return Release(
        label=label,
        date=date,
        case_count=len(baseline.cases),
        rubrics=dict(sorted(baseline.rubrics.items())),
        retired=dict(sorted(baseline.retired.items())),
        median_seconds=None if seconds is None else round(seconds, 3),
        agent_cost=None if cost is None else round(cost / priced, 8),
        cases={id: _entry(case) for id, case in sorted(baseline.cases.items())},
    )


def _entry(case: CaseResult) -> CaseEntry:
    # As in the gate, follow-ups are left out: only cases that looked bad got them.
    samples = [sample for sample in case.samples if not sample.batch]
    criteria = sorted({name for sample in samples for name in sample.scores})
    checked = [sample.checks_passed for sample in samples if sample.checks_passed is not None]
    digests = case.fingerprint
    return CaseEntry(
        id=case.id,
        fingerprint=(
            digests.input[:DIGEST_LENGTH],
            digests.expected_behavior[:DIGEST_LENGTH],
            digests.checks[:DIGEST_LENGTH],
        ),
        samples=sum(sample.error is None for sample in samples),
        kind=case.kind,
        rubric=case.rubric,
        # Only the default's own object is left out of the file.
        scale=DEFAULT_SCALE if case.scale == DEFAULT_SCALE else case.scale,
        threshold=case.thresholds.get(OVERALL),
        scores={
            name: round(fmean(sample.scores[name] for sample in samples if name in sample.scores), 3)
            for name in criteria
        },
        check_rate=round(fmean(checked), 3) if checked else None,
    )
