"""The whole suite against the baseline."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalrun.core.gate.case_regression import CASE_SHARE, EARLY
from evalrun.core.gate.comparison import Comparison
from evalrun.core.gate.measures import CHECKS, TOP
from evalrun.core.gate.wording import how_to_settle, movement, number
from evalrun.core.results import OVERALL
from evalrun.core.stats.distributions import normal_tail
from evalrun.core.stats.permutation import Z_95, GroupDrop, drop_score, group_drop
from evalrun.core.stats.series import TOLERANCE, Pair
from evalrun.core.text import count
from evalrun.core.verdict import Change, Finding

SUITE_METRICS = (OVERALL, CHECKS)
FEWEST_CASES = 10
SUSPECT_SCORE = 1.645


class SuiteTest(NamedTuple):
    metric: str
    pairs: list[Pair]
    group: GroupDrop
    allowed: float
    score: float  # standard normal, if nothing changed
    level: float

    @property
    def drops_too_far(self) -> bool:
        return self.group.drop > self.allowed + TOLERANCE

    @property
    def proven(self) -> bool:
        return self._significant(self.level) if self.group.noisy else self.drops_too_far

    @property
    def beyond_doubt(self) -> bool:
        return self._significant(EARLY * self.level)

    def _significant(self, level: float) -> bool:
        """The interval that is shown must leave out zero too, or the verdict would seem to contradict it."""
        return self.drops_too_far and normal_tail(self.score) <= level and self.group.drop > Z_95 * self.group.error

    def in_doubt(self, depth: int) -> bool:
        """Worth more samples of every case. The bar rises with their cost."""
        bar = 0.7 if depth < 2 else 1.3 if depth < 5 else 1.9
        if not self.group.noisy:
            return self.drops_too_far
        return self.proven or (self.score >= bar and self.group.drop + self.group.error > self.allowed)


def suite_level(comparison: Comparison) -> float:
    return comparison.false_alarm_share(1 - CASE_SHARE, SUITE_METRICS)


def suite_test(comparison: Comparison, metric: str) -> SuiteTest | None:
    pairs = list(comparison.level_pairs(metric).values())
    if len(pairs) < FEWEST_CASES:
        return None
    group = group_drop(pairs)
    allowed = 0.0 if metric == CHECKS else comparison.policy.max_mean_drop
    score = drop_score(pairs) if group.drop + group.error > allowed else 0.0
    return SuiteTest(metric, pairs, group, allowed, score, suite_level(comparison))


def group_change(metric: str, pairs: Sequence[Pair], group: GroupDrop | None = None) -> Change:
    group = group or group_drop(pairs)
    unit, interval = TOP if metric == CHECKS else 1, group.interval()
    return Change(
        metric,
        group.before / unit,
        group.after / unit,
        interval and (interval[0] / unit, interval[1] / unit),
        sum([pair.old.size for pair in pairs]),
        sum([pair.new.size for pair in pairs]),
    )


def suite_findings(comparison: Comparison) -> Iterator[Finding]:
    for metric in SUITE_METRICS:
        test = suite_test(comparison, metric)
        if test is None or not test.drops_too_far:
            continue
        change = group_change(metric, test.pairs, test.group)
        text = f"Across {count(len(test.pairs), 'case')}, {movement(change)}"
        if test.proven:
            limit = f"The mean may fall by {number(test.allowed)} (gate.maxMeanDrop), and noise does not explain this."
            rule = "Noise does not explain that." if metric == CHECKS else limit
            yield Finding("suite-regression", "red", f"{text}. {rule}", change=change)
        elif test.score >= SUSPECT_SCORE or test.group.drop >= SUSPECT_SCORE * test.group.error:
            settle = how_to_settle(min(pair.old.size for pair in test.pairs), comparison.depth)
            yield Finding("suite-suspect", "warning", f"{text}, but noise could explain it. {settle}", change=change)


def criterion_findings(comparison: Comparison, changes: dict[str, Change]) -> Iterator[Finding]:
    """Names each criterion that falls across the suite. This explains a verdict, and never decides one."""
    for criterion, change in changes.items():
        if criterion != OVERALL and change.before - change.after > comparison.policy.max_mean_drop:
            test = suite_test(comparison, criterion)
            if test and test._replace(level=comparison.policy.false_alarm_rate / len(changes)).proven:
                text = f"Across {count(len(test.pairs), 'case')}, the criterion {movement(change)}."
                yield Finding("criterion-drop", "warning", text, change=change)
