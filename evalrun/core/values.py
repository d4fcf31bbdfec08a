"""Values as people type them, and the base of every model that people write by hand."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict
from pydantic.alias_generators import to_camel

# No leading zero and no plus sign: 007 and +380501234567 are text.
NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")
BOOLEANS = {spelling: word == "true" for word in ("true", "false") for spelling in (word, word.title(), word.upper())}


class Bare(str):
    """An unquoted scalar such as 1.10 or true. A text field keeps it as typed; `typed` gives its value."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def typed(value: Any) -> Any:
    """The same structure with each bare scalar turned into its number or boolean."""
    if isinstance(value, Bare):
        if value in BOOLEANS:
            return BOOLEANS[value]
        return int(value) if value.lstrip("-").isdigit() else float(value)
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    return value


def nesting(value: Any) -> int:
    """How many levels of lists and mappings there are, found without recursion."""
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth


def listed(value: Any) -> Any:
    """Lets one item stand where a list is expected."""
    return value if isinstance(value, list | tuple) else [value]


def folded(value: Any) -> Any:
    """Lets a keyword be typed in any letter case."""
    return value.strip().lower() if isinstance(value, str) else value


Json = Annotated[Any, BeforeValidator(typed)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(typed)]
Texts = Annotated[tuple[str, ...], BeforeValidator(listed)]


class Model(BaseModel):
    """camelCase keys, and no unknown ones."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )
