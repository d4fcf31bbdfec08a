"""One case in the terminal: its findings, its scores, and the texts that show why."""

from evalrun.core.verdict import CaseVerdict
from evalrun.reports import digest, phrasing
from evalrun.reports.examples import Example, example_fields, new_example, old_example
from evalrun.reports.page import Page
from evalrun.reports.report import Report

LISTED_CHECKS = 5
_MAX_LINES = {"answer": 6, "tools": 3, "check": 3, "judge": 4}


def case_style(case: CaseVerdict) -> str:
    if case.blocking:
        return "red"
    return {"passed": "", "improved": "green"}.get(case.status, "yellow")


def print_case(page: Page, report: Report, case: CaseVerdict) -> None:
    _opening(page, report, case)
    page.field("scores", digest.scores_line(case), indent=2, max_lines=4)
    if example := new_example(report, case):
        _input(page, example)
        _texts(page, example)


def print_moved_case(page: Page, report: Report, case: CaseVerdict) -> None:
    _opening(page, report, case)
    page.table(digest.SCORES_HEADER, digest.score_rows(report, case), indent=2)
    old, new = old_example(report, case), new_example(report, case)
    if example := new or old:
        _input(page, example)
    if old:
        _texts(page, old, "old ")
    elif case.before or case.check_rate_before is not None:
        page.text("(not kept with the baseline)", lead="old answer  ", style="dim", indent=2)
    if new:
        _texts(page, new, "new ")


def _opening(page: Page, report: Report, case: CaseVerdict) -> None:
    result = report.run.cases[case.id]
    marks = [mark for mark in (case.kind == "safety" and "safety", case.novelty, case.flaky and "flaky") if mark]
    word = "moved" if case.status == "passed" else phrasing.STATUS_WORDS[case.status]
    if phrasing.is_tolerated(case):
        marks.append("tolerated")
    page.gap()
    title = case.id + (f"  ({', '.join(marks)})" if marks else "")
    page.text(title, lead=f"{word.upper()}  ", style="bold", lead_style=f"bold {case_style(case)}", max_lines=4)
    if about := "  ".join(filter(None, [phrasing.place(result), result.description])):
        page.text(about, style="dim", indent=2, max_lines=2)
    for finding in case.findings:
        page.text(finding.text, lead="- ", indent=2, max_lines=6)


def _input(page: Page, example: Example) -> None:
    if message := example.exchanges[-1].user_message:
        turns = len(example.exchanges)
        page.field("input" if turns == 1 else f"turn {turns}", message, indent=2, max_lines=2)


def _texts(page: Page, example: Example, prefix: str = "") -> None:
    checks = 0
    for label, text in example_fields(example):
        checks += label == "check"
        if label != "check" or checks <= LISTED_CHECKS:
            page.field(prefix + label, text, indent=2, max_lines=_MAX_LINES[label])
    if checks > LISTED_CHECKS:
        page.field("", f"and {checks - LISTED_CHECKS:,} more failed checks", style="dim", indent=2)
