"""Finds the rows of a JSON or YAML document: a list, groups of lists, a mapping by id, or a table by columns."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalrun.suite.importing.cells import is_blank, key_of, other_keys, pick
from evalrun.suite.importing.columns import ASKING, usual_field

# The usual names of a list of rows.
_LISTS = ("evalcases", "cases", "testcases", "goldens", "samples", "questions", "evals", "tests", "prompts", "queries")
# Inside a row, these may be a part of it.
_TOP_LISTS = (*_LISTS, "examples", "conversations", "data", "rows", "items", "records", "logs")
_GROUP_NAMES = ("name", "category", "group", "title", "id")
Rows = Iterator[tuple[str, Any]]


def rows_of(document: Any, left_out: list[str]) -> Rows:
    """Adds to `left_out` what stands outside the rows."""
    if isinstance(document, list):
        return _items(document)
    if not isinstance(document, dict):
        return iter(())
    if (records := _by_columns(document)) is not None:
        return _items(records)
    if names := _list_names(document):
        left_out += [f"the top-level key {name}" for name in other_keys(document, *map(key_of, names))]
        if len(names) == 1:
            return _items(document[names[0]])
        return (row for name in names for row in _items(document[name], f"{name} ", {"group": name}))
    if not _asks(document) and document and all(map(_asks, document.values())):
        return ((f"item {name}", {"id": name} | record) for name, record in document.items())
    return iter([("the file", document)])


def _asks(record: Any) -> bool:
    return isinstance(record, dict) and any(usual_field(name) in ASKING for name in record)


def _by_columns(document: dict[str, Any]) -> list[dict[str, Any]] | None:
    """As Ragas, Hugging Face datasets and pandas write a table."""
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        whole = all(len(row) == len(names) for row in rows)
        return [dict(zip(map(str, names), row, strict=True)) for row in rows] if whole else None
    columns = {name: _column(cells) for name, cells in document.items()}
    messages = [cells for name, cells in columns.items() if usual_field(name) == "userMessage"]
    if not (messages and messages[0] and all(cells.keys() == messages[0].keys() for cells in columns.values())):
        return None
    if any(isinstance(cell, dict) for cell in messages[0].values()):
        return None
    return [{name: cells[number] for name, cells in columns.items()} for number in messages[0]]


def _column(cells: Any) -> dict[Any, Any]:
    if isinstance(cells, dict):
        return cells if all(number.isdigit() for number in cells) else {}
    return dict(enumerate(cells)) if isinstance(cells, list) else {}


def _list_names(document: dict[str, Any]) -> list[str]:
    lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
    tables = [name for name, value in lists.items() if isinstance(value[0], dict) and not _is_part(key_of(name))]
    if named := [name for key in _TOP_LISTS for name in lists if key_of(name) == key][:1]:
        return [name for name in lists if name in named or (name in tables and _asks(lists[name][0]))]
    if _asks(document):
        return [name for name in tables if _asks(lists[name][0])]
    return tables or (list(lists) if len(lists) == len(document) and not any(map(_is_part, lists)) else [])


def _is_part(key: str) -> bool:
    """Whether such a list belongs to a single row."""
    return key in ("input", "conversation", "checks", "assert") or "tool" in key or usual_field(key) in ASKING[1:]


def _items(items: Iterable[Any], lead: str = "", shared: dict[str, Any] | None = None) -> Rows:
    """An item that holds a list of rows is a group. Its name is their tag, and its other keys are theirs."""
    for number, item in enumerate(items, 1):
        place = f"{lead}item {number}"
        if inner := _inner_list(item):
            rest = {name: value for name, value in item.items() if name != inner and not is_blank(value)}
            if title := next((name for key in _GROUP_NAMES for name in rest if key_of(name) == key), None):
                rest["group"] = rest.pop(title)
            yield from _items(item[inner], f"{place}, ", (shared or {}) | rest)
        elif shared and not isinstance(item, list):
            yield place, shared | (item if isinstance(item, dict) else {"userMessage": item})
        else:
            yield place, item


def _inner_list(item: Any) -> str | None:
    if not isinstance(item, dict) or not isinstance(rows := pick(item, *_LISTS), list) or not rows:
        return None
    name = next(name for name, value in item.items() if value is rows)
    return None if _asks({other: None for other in item if other != name}) else name
