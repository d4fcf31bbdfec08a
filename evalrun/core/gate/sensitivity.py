"""What a baseline will let the gate detect."""

from math import sqrt
from statistics import NormalDist, median_low

from evalrun.core.config.gate import GatePolicy
from evalrun.core.gate.case_regression import CASE_SHARE
from evalrun.core.gate.comparison import CASE_METRICS, Comparison
from evalrun.core.gate.measures import CHECKS, TOP
from evalrun.core.gate.suite_regression import FEWEST_CASES, suite_level
from evalrun.core.gate.thresholds import standard_errors_over
from evalrun.core.gate.wording import number, percent, run_command
from evalrun.core.results import OVERALL, Results
from evalrun.core.stats.noise import SuiteNoise
from evalrun.core.stats.series import Pair, Series
from evalrun.core.text import count, some

PROMISED_DEPTH = 3
# A drop is called detectable when it is caught four times in five.
_POWER = NormalDist().inv_cdf(0.8)


def describe_baseline(baseline: Results, policy: GatePolicy, *, repeats: int, max_repeats: int) -> list[str]:
    # Laid beside itself, the baseline gives each case's noise in the form that the gate will use.
    comparison = Comparison(baseline, baseline, policy)
    depths = [entry.before.scored for entry in comparison.entries.values() if entry.before]
    if not depths:
        return []
    depth, most = median_low(depths), max(repeats, max_repeats)
    lines = []
    if shallow := sum(1 for size in depths if size < PROMISED_DEPTH):
        lines.append(
            f"This baseline has fewer than {PROMISED_DEPTH} samples for {count(shallow, 'case')}, so the limit of "
            f"{percent(policy.false_alarm_rate)} on false alarms is not promised."
        )
    if depth > 1:
        lines += _detectable(comparison, depth, most)
    lines += _near_thresholds(comparison)
    if shallow or (depth < most and any(comparison.noise(metric).variance for metric in CASE_METRICS)):
        deeper = 5 if depth < 5 else max(most, depth + 1)
        lines.append(f"For a deeper baseline, which detects more: {run_command(deeper)}, then `evalrun baseline save`.")
    return lines


def _noise(comparison: Comparison, metric: str) -> SuiteNoise:
    """From the baseline's planned repeats alone, each counted once."""
    pairs = comparison.pairs(metric).values()
    return SuiteNoise([Pair(pair.old, Series((), 1, pair.old.mean, 0.0), pair.allowed) for pair in pairs])


def _detectable(comparison: Comparison, depth: int, most: int) -> list[str]:
    policy, lines = comparison.policy, []
    level = comparison.false_alarm_share(CASE_SHARE, CASE_METRICS)
    if cases := len(comparison.pairs(OVERALL)):
        noise = _noise(comparison, OVERALL)
        error = sqrt(noise.variance * (1 / depth + 1 / most))
        one = _smallest_drop(noise, noise.variance, policy.max_drop, depth, most, level) + _POWER * error
        whole = max(policy.max_mean_drop, NormalDist().inv_cdf(1 - suite_level(comparison)) * error / sqrt(cases))
        whole += _POWER * error / sqrt(cases)
        if noise.variance:
            parts = [f"one case falling by {one:.1f}"] if one <= TOP else []
            parts += [f"the suite by {number(whole)}" if parts else f"the suite falling by {number(whole)}"] * (
                cases >= FEWEST_CASES
            )
            text = (
                f"This baseline can detect {', or '.join(parts)} (of 10 points, four times in five)." if parts else ""
            )
            lines += [text] * bool(text) + ["It is too noisy to prove a drop in one typical case."] * (one > TOP)
        else:
            suite = f", or the suite by more than {number(whole)}" if cases >= FEWEST_CASES else ""
            lines.append(
                f"This baseline shows no noise, so it can detect one case falling by more than "
                f"{number(policy.max_drop)}{suite} (of 10 points)."
            )
    if comparison.pairs(CHECKS):
        able = _smallest_drop(_noise(comparison, CHECKS), 0.0, 0.0, depth, most, level) <= TOP
        lines.append(
            "It can detect one case whose checks always passed and then always fail."
            if able
            else "Its checks are too flaky to prove that one case's checks broke; passRate still holds."
        )
    return lines


def _smallest_drop(noise: SuiteNoise, variance: float, allowed: float, depth: int, most: int, level: float) -> float:
    """The least drop that is proven in a case of this variance; over the top of the scale if none is."""
    old = Series((), depth, TOP, variance * (depth - 1))
    for tenths in range(round(10 * allowed), round(10 * TOP) + 1):
        pair = Pair(old, Series((), most, TOP - tenths / 10, variance * (most - 1)))
        if noise.expected_by_chance(pair) <= level:
            return tenths / 10
    return 2 * TOP


def _near_thresholds(comparison: Comparison) -> list[str]:
    near = []
    for name, entry in comparison.entries.items():
        noisy = [criterion for criterion, scores in entry.now.scores.items() if scores.squares]
        flaky = entry.now.checks is not None and entry.now.checks.squares > 0
        gaps = (
            standard_errors_over(entry, criterion, 0.0) for criterion in noisy if criterion in entry.case.thresholds
        )
        if not entry.excused and (flaky or any(abs(gap) < 2 for gap in gaps)):
            near.append(name)
    if not near:
        return []
    return [f"Within noise of a threshold, and so likely to flip: {count(len(near), 'case')} ({some(near, 10)})."]
