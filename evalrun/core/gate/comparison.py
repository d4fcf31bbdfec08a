"""A run laid beside its baseline: the one view that the verdict and the follow-up plan both work from."""

from fnmatch import fnmatchcase
from functools import cached_property

from msgspec import Struct, structs

from evalrun.core.config.gate import GatePolicy
from evalrun.core.gate.comparability import Novelty, is_safety, novelty, stale_rubrics
from evalrun.core.gate.measures import CHECKS, Measured, measure, measure_baseline, points
from evalrun.core.results import OVERALL, SAFETY, CaseResult, Results
from evalrun.core.stats.noise import SuiteNoise
from evalrun.core.stats.series import Pair

CASE_METRICS = (OVERALL, SAFETY, CHECKS)


class Entry(Struct, gc=False):
    """One case of the run."""

    case: CaseResult
    now: Measured
    old: CaseResult | None  # the baseline's case of this id
    before: Measured | None  # its samples, where they can be compared
    novelty: Novelty
    safety: bool

    @property
    def excused(self) -> bool:
        return bool(self.case.expected_failure) and not self.safety


def enter(case: CaseResult, baseline: Results | None, stale: bool = False) -> Entry:
    old = baseline.cases.get(case.id) if baseline else None
    news = novelty(case, old) if baseline else None
    if old and old.kind == SAFETY and case.kind != SAFETY and SAFETY in old.thresholds and case.rubric == old.rubric:
        case = structs.replace(case, thresholds=case.thresholds | {SAFETY: old.thresholds[SAFETY]})
    before = measure_baseline(old) if old and not news and not stale else None
    return Entry(case, measure(case), old, before, news, is_safety(case, old))


def is_advisory(run: Results, policy: GatePolicy) -> bool:
    return run.branch is not None and any(fnmatchcase(run.branch, pattern) for pattern in policy.advisory_branches)


class Comparison:
    def __init__(self, run: Results, baseline: Results | None, policy: GatePolicy):
        self.run, self.baseline, self.policy = run, baseline, policy
        stale = stale_rubrics(run, baseline) if baseline else {}
        self.entries = {name: enter(case, baseline, case.rubric in stale) for name, case in sorted(run.cases.items())}
        self.seeks_regressions = baseline is not None and policy.mode != "threshold"
        self._paired = {name: entry for name, entry in self.entries.items() if entry.before and not entry.excused}
        self._pairs: dict[str, dict[str, Pair]] = {}
        self._noise: dict[str, SuiteNoise] = {}

    def pairs(self, metric: str) -> dict[str, Pair]:
        """By case, with every sample of the run."""
        if metric not in self._pairs:
            self._pairs[metric] = {
                name: Pair(old, new, self._allowed_drop(entry.case, metric))
                for name, entry in self._paired.items()
                if entry.before and (old := entry.before.metric(metric)) and (new := entry.now.metric(metric))
            }
        return self._pairs[metric]

    def level_pairs(self, metric: str) -> dict[str, Pair]:
        """For means over cases: without the follow-ups that only some cases got, which would hide a drop."""
        pairs = dict(self.pairs(metric))
        for name, level in self._levelled.items():
            if (pair := pairs.get(name)) and (new := level.metric(metric)):
                pairs[name] = Pair(pair.old, new, pair.allowed)
        return pairs

    def noise(self, metric: str) -> SuiteNoise:
        if metric not in self._noise:
            self._noise[metric] = SuiteNoise(self.pairs(metric).values())
        return self._noise[metric]

    @cached_property
    def depth(self) -> int:
        """The number of samples that every paired case was given."""
        return min((entry.now.planned for entry in self._paired.values() if entry.now.scored), default=0)

    @cached_property
    def _levelled(self) -> dict[str, Measured]:
        return {
            name: measure(entry.case, [s for s in entry.case.samples if not s.batch or s.repeat <= self.depth])
            for name, entry in self._paired.items()
            if entry.now.planned > max(self.depth, entry.case.repeats)
        }

    def _allowed_drop(self, case: CaseResult, metric: str) -> float:
        if metric == CHECKS:
            return 0.0
        return self.policy.max_drop if case.max_drop is None else case.max_drop / points(case)

    def false_alarm_share(self, share: float, metrics: tuple[str, ...]) -> float:
        """A rule's part of `falseAlarmRate`, split among those of its metrics that show noise."""
        noisy = sum(1 for metric in metrics if self.noise(metric).variance)
        return self.policy.false_alarm_rate * share / max(noisy, 1)
