"""One case in the terminal: its findings, its scores, and the texts that show why."""

from evalrun.core.text import count
from evalrun.core.verdict import CaseVerdict
from evalrun.reports import digest, phrasing
from evalrun.reports.examples import Example, new_example, old_example
from evalrun.reports.page import Page
from evalrun.reports.report import Report

LISTED_CHECKS = 5
LABEL_WIDTH = len("old answer  ")
_MAX_LINES = {"answer": 6, "tools": 3, "check": 14, "judge": 4}


def case_style(case: CaseVerdict) -> str:
    if case.blocking:
        return "red"
    return {"passed": "", "improved": "green"}.get(case.status, "yellow")


def print_case(page: Page, report: Report, case: CaseVerdict) -> None:
    _opening(page, report, case)
    page.text(digest.scores_line(case), lead="scores".ljust(LABEL_WIDTH), indent=2, max_lines=4)
    if example := new_example(report, case):
        _input(page, example)
        _texts(page, example)


def print_moved_case(page: Page, report: Report, case: CaseVerdict) -> None:
    _opening(page, report, case)
    page.gap()
    page.table(digest.SCORES_HEADER, digest.score_rows(report, case), indent=2)
    page.gap()
    old, new = old_example(report, case), new_example(report, case)
    if example := new or old:
        _input(page, example)
    skip = _shared_opening(old, new) if old and new else 0
    if old:
        _texts(page, old, "old ", skip)
    elif case.before or case.check_rate_before is not None:
        page.text("(not kept with the baseline)", lead="old answer  ", style="dim", indent=2)
    if new:
        _texts(page, new, "new ", skip)


def _opening(page: Page, report: Report, case: CaseVerdict) -> None:
    result, marks = report.run.cases[case.id], phrasing.marks(case)
    word = phrasing.STATUS_WORDS[case.status]
    if case.status == "passed":
        word, marks = "moved", [*marks, "breaks no rule"]
    page.gap()
    title = case.id + (f"  ({', '.join(marks)})" if marks else "")
    page.text(title, lead=f"{word.upper()}  ", style="bold", lead_style=f"bold {case_style(case)}", max_lines=4)
    if about := "  ".join(filter(None, [phrasing.place(result), result.description])):
        page.text(about, style="dim", indent=2, max_lines=2)
    for finding in digest.reasons(case):
        page.text(finding.text, lead="- ", indent=2, max_lines=6)


def _input(page: Page, example: Example) -> None:
    if message := example.question:
        turns = len(example.exchanges)
        label = "input" if turns == 1 else f"turn {turns}"
        page.text(message, lead=label.ljust(LABEL_WIDTH), indent=2, max_lines=2)


def _shared_opening(old: Example, new: Example) -> int:
    """How much to skip of two answers that begin alike, so that their excerpts show where they part."""
    before, after = old.answer, new.answer
    differing = (index for index, (one, other) in enumerate(zip(before, after, strict=False)) if one != other)
    shared = before[: next(differing, len(after))]
    if before == after or (len(shared) < 120 and shared.count("\n") < 3):
        return 0
    context = shared[-40:].split("\n")[-1]
    return len(shared) - len(context.partition(" ")[2] if len(context) == 40 else context)


def _texts(page: Page, example: Example, prefix: str = "", skip: int = 0) -> None:
    checks = 0
    for label, text in example.fields():
        checks += label == "check"
        if label == "answer" and skip:
            text = f"[…] {text[skip:]}"
        if label != "check" or checks <= LISTED_CHECKS:
            lead, style = (prefix + label).ljust(LABEL_WIDTH), "dim" if prefix == "old " else ""
            page.text(text, lead=lead, style=style, indent=2, max_lines=_MAX_LINES[label])
    if checks > LISTED_CHECKS:
        page.text(f"and {count(checks - LISTED_CHECKS, 'more failed check')}", style="dim", indent=2 + LABEL_WIDTH)
