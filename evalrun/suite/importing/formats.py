"""Tells the formats apart, and hands the rows to the right converter."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from evalrun.core.errors import InputError
from evalrun.suite.documents import read_text, split_front_matter
from evalrun.suite.importing import adk, logs, promptfoo
from evalrun.suite.importing.columns import USUAL_NAMES, Columns
from evalrun.suite.importing.draft import Draft
from evalrun.suite.importing.ledger import Ledger
from evalrun.suite.importing.markdown import convert_markdown
from evalrun.suite.importing.rows import convert_row
from evalrun.suite.importing.sources import JSON_LINES, MARKDOWN, Row, Source, read_source

_ROWS_TO_TELL_BY = 50


def read_drafts(path: Path, root: Path, columns: Columns, ledger: Ledger) -> Iterator[Draft]:
    """Sets `ledger.format`, unless the user has."""
    if ledger.format == "markdown" or (not ledger.format and path.suffix.lower() in MARKDOWN):
        ledger.format = "markdown"
        return convert_markdown(_markdown_body(path, ledger), columns, ledger)
    source = read_source(path, [*USUAL_NAMES, *columns.mapped, "__expected"])
    head = list(islice(source.rows, _ROWS_TO_TELL_BY))
    rows = chain(head, source.rows)
    ledger.format = ledger.format or _format_of(path, source, head, columns)
    if ledger.format != "promptfoo" or source.document is None:
        for what in source.left_out:
            ledger.left_out.add(what)
    if ledger.format == "log":
        return logs.convert_log(rows, columns, ledger)
    rows_read = map(_readable, rows)
    if ledger.format == "promptfoo":
        return promptfoo.Promptfoo(path, root, source.document, columns, ledger).convert(rows_read)
    if ledger.format == "adk":
        return adk.convert_adk(rows_read, ledger)
    return (convert_row(row, columns, ledger) for row in rows_read)


def _format_of(path: Path, source: Source, head: list[Row], columns: Columns) -> str:
    values = [row.value for row in head if not isinstance(row.value, InputError)]
    if promptfoo.is_config(source.document) or any(map(promptfoo.is_test, values)):
        return "promptfoo"
    if source.document is not None and not columns.mapped and any(map(adk.is_adk, values)):
        return "adk"
    suffix = path.suffix.lower()
    return "log" if suffix == ".log" or logs.is_log(values, columns, in_lines=suffix in JSON_LINES) else "rows"


def _readable(row: Row) -> Row:
    if isinstance(row.value, InputError):
        raise row.value
    return row


def _markdown_body(path: Path, ledger: Ledger) -> str:
    """Empty lines stand in for any front matter, so that lines keep their numbers."""
    text = read_text(path)
    try:
        front, body = split_front_matter(text, path)
    except InputError:  # only a rule at the top
        return text
    if front is None or not isinstance(front.data, dict) or "user" in map(str.lower, front.data):
        return text
    if {"id", "input"} <= front.data.keys():
        raise InputError("this is a case file already", file=path, remedy="Move it into the folder of cases.")
    ledger.left_out.add("the front matter")
    return "\n" * (text.count("\n") - body.count("\n")) + body
