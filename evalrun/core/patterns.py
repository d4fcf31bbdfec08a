"""Comparing text as people see it, and regular expressions with a time limit."""

import re
import unicodedata
from functools import cache
from typing import Any

from evalrun.core.errors import CallError

PATTERN_SECONDS = 1
_POSITIONAL = re.compile(r"[$^]|\\[AZzbB]|\(\?<?[=!]")


def canonical(text: str, ignore_case: bool = False) -> str:
    """One spelling for composed and decomposed letters, and for line endings."""
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n")
    return unicodedata.normalize("NFC", text.casefold()) if ignore_case else text


@cache
def _compile(pattern: str, ignore_case: bool) -> Any:
    import regex

    try:
        return regex.compile(canonical(pattern), regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{pattern} is not a regular expression: {error}") from None


def search(pattern: str, text: str, ignore_case: bool = False) -> str | None:
    """The first text that the pattern matches."""
    try:
        found = _compile(pattern, ignore_case).search(canonical(text), timeout=PATTERN_SECONDS)
    except TimeoutError:
        raise CallError(f"the pattern {pattern} ran for over {PATTERN_SECONDS} s; avoid nested repeats") from None
    return found[0] if found else None


def checked_pattern(pattern: str) -> str:
    """Raises ValueError for a pattern that is malformed, or that every text matches."""
    if _compile(pattern, False).search("") and not _POSITIONAL.search(pattern):
        raise ValueError(f'the pattern "{pattern}" matches any text, so it checks nothing')
    return pattern
