"""Holds a JSON value against a matcher."""

from dataclasses import dataclass, replace
from typing import Any

from evalrun.core.matcher import COMPARISONS, SIZES, as_json, is_number, is_operators
from evalrun.core.patterns import canonical, search
from evalrun.core.values import listed, typed

MISSING: Any = object()
NOTHING = {"exists": False}


@dataclass(frozen=True, slots=True)
class Mismatch:
    """The first place where a value is not as expected."""

    where: str  # such as ".flights[0].date"
    matcher: Any
    value: Any  # may be MISSING

    def under(self, step: str) -> "Mismatch":
        return Mismatch(step + self.where, self.matcher, self.value)


@dataclass(frozen=True, slots=True)
class Rules:
    exact: bool = False  # an object may have no field beyond those that are named
    ignore_case: bool | None = None  # None: only notContains ignores it
    literal: bool = False  # under `equals`, no key is an operator
    # What a value of the wrong type counts as. A prohibition says True, since "100" may well be over 10.
    in_doubt: bool | None = None


PARTIAL = Rules()


def matches(matcher: Any, value: Any, rules: Rules = PARTIAL) -> bool:
    return mismatch(matcher, value, rules) is None


def mismatch(matcher: Any, value: Any, rules: Rules = PARTIAL) -> Mismatch | None:
    if not rules.literal and is_operators(matcher) and not (isinstance(value, dict) and matcher.keys() <= set(SIZES)):
        inner = replace(rules, ignore_case=matcher["ignoreCase"]) if "ignoreCase" in matcher else rules
        holds = all(_holds(name, operand, value, inner) for name, operand in matcher.items() if name != "ignoreCase")
    elif isinstance(matcher, dict):
        return fields_mismatch(matcher, value, rules)
    elif isinstance(matcher, list) and isinstance(value, list) and len(matcher) == len(value):
        for index, (wanted, item) in enumerate(zip(matcher, value, strict=True)):
            if found := mismatch(wanted, item, rules):
                return found.under(f"[{index}]")
        return None
    elif isinstance(matcher, str) and isinstance(value, str):
        holds = canonical(matcher, bool(rules.ignore_case)) == canonical(value, bool(rules.ignore_case))
    elif type(matcher) is type(value) or (is_number(matcher) and is_number(value)) or matcher is None:
        holds = matcher == value
    else:
        holds = _incomparable(value, rules)
    return None if holds else Mismatch("", matcher, value)


def fields_mismatch(fields: dict[str, Any], value: Any, rules: Rules = PARTIAL) -> Mismatch | None:
    """An empty mapping asks for an empty object: as a partial match it would check nothing."""
    if not isinstance(value, dict):
        return None if _incomparable(value, rules) else Mismatch("", fields, value)
    for key, wanted in fields.items():
        if found := mismatch(wanted, value.get(key, MISSING), rules):
            return found.under(f".{key}")
    extra = [key for key in value if key not in fields] if rules.exact or not fields else []
    return Mismatch(f".{extra[0]}", NOTHING, value[extra[0]]) if extra else None


def selection_mismatch(operators: dict[str, Any], values: list[Any], rules: Rules = PARTIAL) -> Mismatch | None:
    """For a path that may select several values: some operators look at them together, the others at each."""
    rules = Rules(ignore_case=operators.get("ignoreCase", rules.ignore_case))
    for name, operand in operators.items():
        single = {name: operand}
        if name == "ignoreCase":
            continue
        if name == "exists":
            holds = bool(values) == operand
        elif name == "count" or (name == "equals" and isinstance(operand, list)):
            holds = matches(single, values, rules)
        elif name == "contains":
            holds = all(any(_has(each, item, rules) for each in (values, *values)) for item in listed(operand))
        else:
            wrong = [value for value in values or [MISSING] if not matches(single, value, rules)]
            if wrong:
                return Mismatch("", single, wrong[0])
            continue
        if not holds:
            return Mismatch("", single, values)
    return None


def _holds(name: str, operand: Any, value: Any, rules: Rules) -> bool:
    if name == "exists":
        return bool(operand == (value is not MISSING))
    if name == "oneOf":
        return any(matches(choice, value, rules) for choice in operand)
    if value is MISSING:
        return False
    if name in COMPARISONS:
        return bool(COMPARISONS[name](value, operand)) if is_number(value) else _incomparable(value, rules)
    if name in SIZES:
        sized = canonical(value) if isinstance(value, str) else value
        return matches(operand, len(sized)) if isinstance(sized, str | list) else _incomparable(value, rules)
    if name == "contains":
        return all(_has(value, item, rules) for item in listed(operand))
    if name == "notContains":
        banning = Rules(ignore_case=rules.ignore_case is not False)
        return not any(_has_anywhere(value, item, banning) for item in listed(operand))
    if name == "regex":
        if not isinstance(value, str):
            return _incomparable(value, rules)
        return search(operand, value, bool(rules.ignore_case)) is not None
    if name == "not":
        inverse = rules if rules.in_doubt is None else replace(rules, in_doubt=not rules.in_doubt)
        return not matches(operand, value, inverse)
    return matches(operand, value, replace(rules, exact=True, literal=True))


def _incomparable(value: Any, rules: Rules) -> bool:
    """An absent or null value leaves no doubt."""
    return bool(rules.in_doubt) and value is not MISSING and value is not None


def _has(value: Any, item: Any, rules: Rules) -> bool:
    """A part of a text, an item of a list, or a key of an object."""
    if isinstance(value, str):
        part, ignore_case = item if isinstance(item, str) else as_json(item), bool(rules.ignore_case)
        return canonical(part, ignore_case) in canonical(value, ignore_case)
    if not isinstance(value, list | dict):
        return _incomparable(value, rules)
    return any(matches(typed(item), member, rules) for member in value)


def _has_anywhere(value: Any, item: Any, rules: Rules) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return (
        _has(value, item, rules)
        or matches(typed(item), value, rules)
        or any(_has_anywhere(member, item, rules) for member in members)
    )
