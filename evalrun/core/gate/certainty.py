"""Whether a run that is still going is bound to end red."""

from evalrun.core.config.gate import GatePolicy
from evalrun.core.gate.comparability import missing_cases, stale_rubrics
from evalrun.core.gate.comparison import Entry, enter, is_advisory
from evalrun.core.gate.thresholds import (
    USUAL_VARIANCE,
    breaks_safety,
    clearly_fails,
    failures,
    is_counted,
    passed_before_its_change,
    too_many_failures,
)
from evalrun.core.results import SAFETY, CaseResult, Results


class RedWatch:
    """The planner takes no follow-ups once this says red, so what is settled here stays settled."""

    def __init__(self, run: Results, baseline: Results | None, policy: GatePolicy):
        self._run, self._baseline, self._policy = run, baseline, policy
        self._stale = stale_rubrics(run, baseline) if baseline else {}
        self._normal = sum(1 for case in run.cases.values() if case.kind != SAFETY and not case.expected_failure)
        self._only_safety = bool(run.shard) or is_advisory(run, policy)
        self._failed: set[str] = set()
        gone = missing_cases(run, baseline) if baseline and not run.shard else []
        self._red = any(finding.level == "red" for finding in gone)

    def is_red_after(self, case: CaseResult) -> bool:
        return self.is_red_with(enter(case, self._baseline, case.rubric in self._stale))

    def is_red_with(self, entry: Entry) -> bool:
        self._red = self._red or self._settles_it(entry)
        return self._red

    def _settles_it(self, entry: Entry) -> bool:
        case, finished = entry.case, not entry.now.lost
        if entry.safety:
            broken = any(breaks_safety(case, sample) for sample in case.samples)
            return broken or (finished and bool(failures(entry.now, safety=True)))
        if self._only_safety or not finished or not is_counted(entry, self._policy.mode):
            return False
        most = self._run.max_repeats
        if not failures(entry.now, safety=False):
            return False
        if entry.now.planned < most and not clearly_fails(entry, USUAL_VARIANCE, most):
            return False
        self._failed.add(case.id)
        broken_rule = too_many_failures(
            len(self._failed), self._normal, self._run.named, self._policy.max_normal_failures
        )
        return broken_rule is not None or passed_before_its_change(entry)
