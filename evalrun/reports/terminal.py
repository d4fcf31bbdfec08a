"""`run` and `diff` in the terminal: what broke and why, the totals, then one verdict and the next command."""

from rich.console import Console

from evalrun.core.results import OVERALL
from evalrun.core.text import count, some
from evalrun.core.verdict import CaseVerdict, Level, Totals
from evalrun.reports import digest, phrasing
from evalrun.reports.examples import why
from evalrun.reports.page import Page
from evalrun.reports.report import Report
from evalrun.reports.safe_text import one_line
from evalrun.reports.terminal_cases import case_style, print_case, print_moved_case

# How much is shown; the rest is counted.
DETAILED_IN_RUN, DETAILED_IN_DIFF, DETAILED_SMALL_MOVES = 10, 30, 10
LISTED_CASES, LISTED_CAUSES, LISTED_GROUPS, LISTED_REMARKS = 30, 5, 10, 15
RECAPPED_CASES = 5
SEE_ALL = "--html, --csv or --json has them all."

_LEVELS: dict[Level, tuple[str, str]] = {
    "red": ("Red", "bold red"),
    "incomplete": ("Missing", "bold yellow"),
    "warning": ("Warning", "yellow"),
    "note": ("Note", "dim"),
}


def print_run(report: Report, console: Console) -> None:
    with Page(console) as page:
        cases = digest.troubled(report)
        for case in cases[:DETAILED_IN_RUN]:
            print_case(page, report, case)
        _case_list(page, report, cases[DETAILED_IN_RUN:], "in trouble")
        _ending(page, report, cases, tables=report.verdict.outcome == "red")


def print_diff(report: Report, console: Console) -> None:
    with Page(console) as page:
        marked = digest.troubled(report)
        ids = {case.id for case in marked}
        others = [case for case in report.verdict.cases if case.id not in ids]
        marked += [case for case in others if case.status == "improved"]
        for case in marked[:DETAILED_IN_DIFF]:
            print_moved_case(page, report, case)
        _case_list(page, report, marked[DETAILED_IN_DIFF:], "in trouble or improved")

        moved = [case for case in others if case.status != "improved" and digest.movement(report, case)]
        moved.sort(key=lambda case: -digest.movement(report, case))
        detailed = moved[: max(0, DETAILED_SMALL_MOVES - len(marked))]
        for case in detailed:
            print_moved_case(page, report, case)
        _case_list(page, report, moved[len(detailed) :], "moved, breaking no rule")
        if report.baseline and not marked and not moved:
            page.text(f"No score moved against {report.baseline.name}.")
        _ending(page, report, marked + detailed, tables=bool(marked or moved))


def _case_list(page: Page, report: Report, cases: list[CaseVerdict], what: str) -> None:
    if not cases:
        return
    page.heading(f"{count(len(cases), 'more case')} {what}")
    listed = cases[:LISTED_CASES]
    rows = [
        [case.id, phrasing.status_and_kind(case), digest.key_figure(report, case), phrasing.scored(case)]
        for case in listed
    ]
    page.table(["case", "status", "score", "scored"], rows, styles=[*map(case_style, listed)], indent=2, left=(0, 1))
    if len(cases) > len(listed):
        _left_out(page, len(cases) - len(listed), "case")
    page.text("`evalrun show CASE` gives the samples of any one.", style="dim", indent=2)


def _left_out(page: Page, number: int, noun: str, see: str = SEE_ALL) -> None:
    if number > 0:
        page.text(f"{count(number, 'more ' + noun)} left out; {see}", style="dim", indent=2)


def _ending(page: Page, report: Report, shown: list[CaseVerdict], *, tables: bool) -> None:
    _losses(page, report)
    criteria = {name: totals for name, totals in report.verdict.by_criterion.items() if name != OVERALL}
    groups = {"criterion": criteria, "tag": report.verdict.by_tag}
    if tables:
        for noun, totals in groups.items():
            _totals_table(page, noun, totals)
    page.gap()
    for label, text in digest.facts(report):
        page.field(label, text)
    if not tables:
        _totals_line(page, "Criteria", groups["criterion"])
        _totals_line(page, "Tags", groups["tag"])
    for label, ids in digest.mentions(report).items():
        page.field(label, some(ids))
    _remarks(page, report, shown)
    if tables:
        _recap(page, report)
    page.verdict(report.verdict.outcome, report.verdict.headline)
    if report.next_command:
        page.command("Next: ", report.next_command)


def _losses(page: Page, report: Report) -> None:
    losses = digest.losses(report.run)
    for loss in losses[:LISTED_CAUSES]:
        page.heading(loss.extent, "bold yellow")
        page.text(loss.cause, indent=2, max_lines=6)
    _left_out(page, len(losses) - LISTED_CAUSES, "cause", "--json has them all.")


def _totals_table(page: Page, noun: str, groups: dict[str, Totals]) -> None:
    if groups:
        page.gap()
        rows = [[name, *digest.totals_cells(totals)] for name, totals in digest.worst_first(groups)[:LISTED_GROUPS]]
        page.table([f"By {noun}", *digest.TOTALS_HEADER], rows)
        _left_out(page, len(groups) - len(rows), "row", "--html or --json has them all.")


def _totals_line(page: Page, label: str, groups: dict[str, Totals]) -> None:
    parts = [
        f"{name} {totals.passed}/{totals.cases} passed"
        if totals.mean is None
        else f"{name} {phrasing.score(totals.mean)} ({phrasing.scored(totals)})"
        for name, totals in digest.worst_first(groups)
        if totals.scored
    ]
    if parts:
        page.field(label, some(parts), max_lines=3)


def _remarks(page: Page, report: Report, shown: list[CaseVerdict]) -> None:
    """Worst last, next to the verdict."""
    page.gap()
    findings = digest.remarks(report, shown)
    for finding in reversed(findings[:LISTED_REMARKS]):
        label, style = _LEVELS[finding.level]
        page.text(digest.finding_text(finding), lead=f"{label:<10}", lead_style=style, max_lines=8)
    _left_out(page, len(findings) - LISTED_REMARKS, "finding", "--json has them all.")
    for label, texts in (("Warning", report.warnings), ("Gate edit", report.gate_changes)):
        for text in texts[:LISTED_REMARKS]:
            page.text(text, lead=f"{label:<10}", lead_style="yellow", max_lines=8)
        _left_out(page, len(texts) - LISTED_REMARKS, "line", "--json has them all.")


def _recap(page: Page, report: Report) -> None:
    """By now the cases have scrolled away, and the last screen of a log is the one that gets read."""
    cases = digest.troubled(report)
    if cases:
        page.heading("What broke" if cases[0].blocking else "Worth a look")
    for case in cases[:RECAPPED_CASES]:
        line = f"{case.id} ({phrasing.status_and_kind(case)}): {digest.key_figure(report, case)}"
        page.text(line, style=case_style(case), indent=2, max_lines=2)
        if words := why(report, case)[1]:
            page.text(one_line(words), indent=4, max_lines=2)
    if more := len(cases[RECAPPED_CASES:]):
        page.text(f"and {count(more, 'more case')}", style="dim", indent=2)
