"""The numbers behind each case's row and plots. Every case has them, whatever the size of the run."""

from statistics import median

from msgspec import field

from evalrun.core.results import DEFAULT_SCALE, OVERALL, SAFETY, CaseResult, Sample
from evalrun.core.transcript import Record
from evalrun.core.verdict import CaseVerdict, Status
from evalrun.reports import phrasing
from evalrun.reports.examples import in_reading_order, is_unsafe
from evalrun.reports.report import Report
from evalrun.reports.safe_text import visible

_CHECKS = "checks"
_CHECK_MARKS = {True: "+", False: "-", None: "?"}


class Series(Record, array_like=True):
    """One criterion, or the checks. An array, since there are many; scripts/case.js names its items."""

    name: str
    now: list[float] | str  # for the checks, a mark from _CHECK_MARKS for each sample
    old: list[float] | str
    mean: str
    threshold: float | None
    before: str = ""
    change: str = ""
    tone: str = ""


class Row(Record):
    id: str
    status: Status
    scored: int
    planned: int
    series: list[Series] = field(default_factory=list)
    focus: int = 0  # the series that the row itself shows
    scale: tuple[float, float] | None = None  # None: the default
    moved: float = 0.0  # the change of that series, as a share of its scale
    seconds: float | None = None
    flags: list[str] = field(default_factory=list)
    findings: list[tuple[str, str]] = field(default_factory=list)  # level and text
    description: str = ""
    tags: list[str] = field(default_factory=list)
    place: str = ""
    rubric: str = ""
    expected_failure: str = ""
    texts: int | None = None  # where its texts are in the other data block


def flags_of(case: CaseVerdict) -> list[str]:
    flags = {"safety": case.kind == "safety", "tolerated": phrasing.is_tolerated(case), "flaky": case.flaky}
    return [flag for flag, holds in flags.items() if holds] + ([case.novelty] if case.novelty else [])


def row_of(report: Report, case: CaseVerdict) -> Row:
    row = Row(visible(case.id), case.status, case.scored, case.planned, flags=flags_of(case))
    row.findings = [(finding.level, visible(finding.text)) for finding in case.findings]
    if (result := report.run.cases.get(case.id)) is None:
        return row
    old = report.baseline.cases.get(case.id) if report.baseline else None
    names = in_reading_order(case.scores)
    row.series = [_score_series(name, case, result, old) for name in names]
    moves = [(case.scores[name] - case.before.get(name, case.scores[name])) / _span(result) for name in names]
    if result.has_checks:
        row.series.append(_check_series(case, result, old))
        known = case.check_rate is not None and case.check_rate_before is not None
        moves.append((case.check_rate or 0.0) - (case.check_rate_before or 0.0) if known else 0.0)
    if row.series:
        row.focus = _focus(names, case, result)
        row.moved = round(moves[row.focus], 4)
    seconds = [sample.seconds for sample in result.samples if sample.seconds is not None]
    row.seconds = round(median(seconds), 3) if seconds else None
    row.scale = None if result.scale == DEFAULT_SCALE else result.scale
    row.description, row.tags = visible(result.description), [visible(tag) for tag in result.tags]
    row.place, row.rubric = visible(phrasing.place(result)), visible(result.rubric or "")
    row.expected_failure = visible(result.expected_failure or "")
    return row


def _planned(old: CaseResult) -> list[Sample]:
    """The gate leaves a baseline's follow-ups out of its mean, and so does the plot."""
    return [sample for sample in old.samples if not sample.batch]


def _span(result: CaseResult) -> float:
    return result.scale[1] - result.scale[0]


def _score_series(name: str, case: CaseVerdict, result: CaseResult, old: CaseResult | None) -> Series:
    def values(samples: list[Sample]) -> list[float]:
        return [round(sample.scores[name], 3) for sample in samples if name in sample.scores]

    mean = case.scores[name]
    series = Series(visible(name), values(result.samples), [], phrasing.score(mean), result.thresholds.get(name))
    # The gate leaves `before` empty where the baseline does not compare.
    if old and name in case.before:
        series.old, series.before = values(_planned(old)), phrasing.score(case.before[name])
        series.change, series.tone = (
            phrasing.signed(mean - case.before[name]),
            _tone(name, mean - case.before[name], case),
        )
    return series


def _check_series(case: CaseVerdict, result: CaseResult, old: CaseResult | None) -> Series:
    def marks(samples: list[Sample]) -> str:
        return "".join(_CHECK_MARKS[sample.checks_passed] for sample in samples)

    needed = 100 if case.kind == "safety" else round(100 * result.pass_rate, 1)
    series = Series(_CHECKS, marks(result.samples), "", phrasing.percent(case.check_rate), needed)
    if old and case.check_rate is not None and case.check_rate_before is not None:
        difference = case.check_rate - case.check_rate_before
        series.old, series.before = marks(_planned(old)), phrasing.percent(case.check_rate_before)
        series.change, series.tone = phrasing.metric_difference(_CHECKS, difference), _tone(_CHECKS, difference, case)
    return series


def _tone(metric: str, difference: float, case: CaseVerdict) -> str:
    """A change has a colour only where the gate made something of it."""
    levels = {finding.level for finding in case.findings if finding.change and finding.change.metric == metric}
    return "" if not levels else "improved" if difference > 0 else "red" if "red" in levels else "warning"


def _focus(names: list[str], case: CaseVerdict, result: CaseResult) -> int:
    """The series that explains the status. The checks stand after the criteria."""
    if case.status == "passed":
        return 0
    wanted = [SAFETY] if any(is_unsafe(result, sample) for sample in result.samples) else []
    wanted += [name for name in names if case.scores[name] < result.thresholds.get(name, result.scale[0])]
    wanted += [finding.change.metric for finding in case.findings if finding.change]
    wanted += [_CHECKS] if any(sample.checks_passed is False for sample in result.samples) else [OVERALL]
    shown = [*names, _CHECKS] if result.has_checks else names
    return next((shown.index(name) for name in wanted if name in shown), 0)
