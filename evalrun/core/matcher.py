"""The matcher language as it is written: what is valid, and how it reads in a failure.

A matcher is plain JSON: a literal, a list of matchers, a mapping of operators, or a mapping of fields to matchers.
"""

import json
import operator
from typing import Annotated, Any

from pydantic import BeforeValidator

from evalrun.core.patterns import checked_pattern
from evalrun.core.text import did_you_mean, nearest
from evalrun.core.values import Bare, listed, typed

COMPARISONS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
SIZES = ("count", "length")  # also usual names of fields, and read as such beside other fields
_WORDING = {
    "equals": "",
    "lt": "under ",
    "lte": "at most ",
    "gt": "over ",
    "gte": "at least ",
    "oneOf": "one of ",
    "contains": "containing ",
    "notContains": "not containing ",
    "regex": "matching ",
    "count": "a count of ",
    "length": "a length of ",
    "not": "not ",
}
OPERATORS = frozenset({*_WORDING, "exists", "ignoreCase"})
_OTHER_SPELLINGS = {
    **dict.fromkeys(("<", "lessthan"), "lt"),
    **dict.fromkeys(("<=", "le", "leq", "atmost"), "lte"),
    **dict.fromkeys((">", "greaterthan"), "gt"),
    **dict.fromkeys((">=", "ge", "geq", "atleast"), "gte"),
    **dict.fromkeys(("==", "eq"), "equals"),
    **dict.fromkeys(("in", "anyof"), "oneOf"),
    "matches": "regex",
}
_ORDINARY_WORDS = {"lat", "late", "lite", "lot", "get", "gate", "note", "county", "country", "counter", "container"}


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_operators(matcher: Any) -> bool:
    return isinstance(matcher, dict) and bool(matcher) and matcher.keys() <= OPERATORS


def read_matcher(written: Any) -> Any:
    """The matcher with its scalars typed. Raises ValueError for a misspelt or misused operator."""
    if isinstance(written, list):
        return [read_matcher(item) for item in written]
    if not isinstance(written, dict) or not written:
        return typed(written)
    if is_operators(written):
        return read_operators(written)
    unknown = [key for key in written if key not in OPERATORS]
    if all(map(_meant_operator, unknown)) or (written.keys() & OPERATORS).difference(SIZES):
        raise ValueError(f"{_unknown(unknown[0])} For an object with such a key, write {{equals: {{…}}}}")
    return read_fields(written)


def read_fields(written: Any) -> Any:
    """Here every key names a field, even one that is spelt like an operator."""
    return {key: read_matcher(item) for key, item in written.items()} if isinstance(written, dict) else written


def read_operators(written: dict[str, Any]) -> dict[str, Any]:
    if unknown := [key for key in written if key not in OPERATORS]:
        raise ValueError(_unknown(unknown[0]))
    if written.keys() <= {"ignoreCase"}:
        raise ValueError("the matcher is empty; give an operator such as equals or lte")
    return {name: _operand(name, operand) for name, operand in written.items()}


def _operand(name: str, operand: Any) -> Any:
    if name in COMPARISONS and not is_number(typed(operand)):
        raise ValueError(f"{name} takes a number, without quotes")
    if name in ("exists", "ignoreCase") and not isinstance(typed(operand), bool):
        raise ValueError(f"{name} takes true or false")
    if name == "oneOf" and not (isinstance(operand, list) and operand):
        raise ValueError("oneOf takes a list of one or more values")
    if name == "regex":
        if not isinstance(operand, str):
            raise ValueError("regex takes a pattern; put it in quotes")
        return checked_pattern(str(operand))
    if name in ("contains", "notContains"):
        if operand == [] or "" in listed(operand):
            raise ValueError(f"{name} is empty, so it checks nothing")
        # A bare 1.10 stays as typed: in text it is looked for as text, and in a list as a number.
        items = [item if isinstance(item, Bare) else read_matcher(item) for item in listed(operand)]
        return items if isinstance(operand, list) else items[0]
    return typed(operand) if name == "equals" else read_matcher(operand)


def _meant_operator(key: str) -> str | None:
    word = str(key).lower().lstrip("$").replace("_", "")
    return None if word in _ORDINARY_WORDS else _OTHER_SPELLINGS.get(word) or nearest(word, OPERATORS, cutoff=0.8)


def _unknown(key: str) -> str:
    remedy = did_you_mean(_meant_operator(key) or str(key), sorted(OPERATORS), "operators")
    return f"{key} is not a matcher operator. {remedy}"


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def describe(matcher: Any) -> str:
    """Such as `{budget: at most 3000}`."""
    if is_operators(matcher):
        phrases = [_phrase(name, operand) for name, operand in matcher.items() if name != "ignoreCase"]
        return " and ".join(phrases) + (" in any letter case" if matcher.get("ignoreCase") else "")
    if isinstance(matcher, dict):
        return f"{{{describe_fields(matcher)}}}"
    return f"[{', '.join(map(describe, matcher))}]" if isinstance(matcher, list) else as_json(matcher)


def describe_fields(fields: dict[str, Any]) -> str:
    return ", ".join(f"{key}: {describe(item)}" for key, item in fields.items())


def _phrase(name: str, operand: Any) -> str:
    if name == "exists":
        return "any value" if operand else "no value"
    if name == "regex":
        return f"matching /{operand}/"
    return _WORDING[name] + (as_json(operand) if name == "equals" else describe(operand))


Matcher = Annotated[Any, BeforeValidator(read_matcher)]
Fields = Annotated[dict[str, Any], BeforeValidator(read_fields)]
