"""Reads a file as rows. Tables and JSON Lines are streamed, so their size does not matter."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice, starmap
from pathlib import Path
from typing import Any, NamedTuple

from evalrun.core.errors import InputError
from evalrun.suite.documents import parse_json, parse_yaml, read_text
from evalrun.suite.importing.shapes import rows_of
from evalrun.suite.tables import open_text, read_table

MARKDOWN = (".md", ".markdown", ".mdx")
JSON_LINES = (".jsonl", ".ndjson", ".log")
_WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")


class Row(NamedTuple):
    place: str
    value: Any  # an InputError for a line that is not JSON: a log may have some, and any other file is refused


@dataclass
class Source:
    rows: Iterator[Row]
    document: Any = None  # the whole of a JSON or YAML file
    left_out: list[str] = field(default_factory=list)


def read_source(path: Path, columns: Iterable[str] = ()) -> Source:
    """`columns` are the names that a table's header may hold."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv", ".tab") or (suffix == ".txt" and "\t" in "".join(_first_lines(path))):
        table = read_table(path, columns)
        titles = [f"line {line}, above the header" for line in table.title_lines]
        return Source((Row(f"line {line}", cells) for line, cells in table.rows), left_out=titles)
    if suffix in (".yaml", ".yml", ".json", *JSON_LINES) and "".join(_first_lines(path)).startswith("```"):
        raise InputError("the file starts with a Markdown fence", file=path, remedy="Remove the ``` lines around it.")
    if suffix in (".yaml", ".yml"):
        return _document(parse_yaml(read_text(path), path))
    if suffix in (".json", *JSON_LINES):
        return Source(_json_lines(path)) if _is_json_lines(path) else _document(parse_json(read_text(path), path))
    if suffix == ".txt":
        return Source(Row(f"line {number}", line.rstrip("\r\n")) for number, line in _lines(path))
    if suffix in _WORKBOOKS:
        raise InputError("a workbook cannot be imported", file=path, remedy='Save the sheet as "CSV UTF-8".')
    remedy = "The name must end in .csv, .tsv, .json, .jsonl, .log, .yaml, .md or .txt."
    raise InputError("this kind of file cannot be imported", file=path, remedy=remedy)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as file:
        yield from ((number, line) for number, line in enumerate(file, 1) if not line.isspace())


def _first_lines(path: Path) -> list[str]:
    return [line for _, line in islice(_lines(path), 2)]


def _is_json_lines(path: Path) -> bool:
    """Either form turns up under either name."""
    first = _first_lines(path)
    if len(first) < 2:
        return not first or (path.suffix.lower() in JSON_LINES and not first[0].lstrip().startswith("["))
    if path.suffix.lower() in JSON_LINES:
        return first[0].strip() not in ("[", "{", "[{")
    return not isinstance(_json_line(first[0], path, 1), InputError)


def _json_lines(path: Path) -> Iterator[Row]:
    is_log = path.suffix.lower() == ".log"
    for number, line in _lines(path):
        # A logger puts its own time and level in front.
        yield Row(f"line {number}", _json_line(line[max(line.find("{"), 0) :] if is_log else line, path, number))


def _json_line(line: str, path: Path, number: int) -> Any:
    try:
        return parse_json(line.rstrip(), path, number)
    except InputError as error:
        return error


def _document(document: Any) -> Source:
    left_out: list[str] = []
    return Source(starmap(Row, rows_of(document, left_out)), document, left_out)
