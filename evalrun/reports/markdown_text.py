"""Markdown in which outside text stays text: no markup, link, image, mention or issue reference comes of it."""

import re
from collections.abc import Iterable

from evalrun.core.text import shorten
from evalrun.reports.safe_text import one_line, visible

# GitHub finds mentions, links and references even in escaped text, but never in code. So any word that
# could be one of those, or be markup, is set as code.
_ACTIVE = re.compile(r"[\\`*\[\]<>|&~@#]|://|www\.|:[\w+-]+:|\b_|_\b|\bgh-\d", re.IGNORECASE)
_QUOTED_OR_WORD = re.compile(r"(?<!\S)`([^`]+)`([.,;:]?)(?!\S)|\S+")


def _backticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(text: str, limit: int = 200) -> str:
    text = shorten(one_line(text), limit) or " "
    ticks, padding = _backticks(text, 1), " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def prose(text: str, limit: int = 600) -> str:
    """One line of running text. What it has in backticks stays code."""

    def inert(match: re.Match[str]) -> str:
        if match[1]:
            return code(match[1], limit) + match[2]
        word = match[0]
        # It takes two dollar signs to make a formula.
        return code(word, limit) if _ACTIVE.search(word) or ("$" in word and text.count("$") > 1) else word

    return _QUOTED_OR_WORD.sub(inert, shorten(one_line(text), limit))


def fenced(text: str) -> str:
    text = visible(text)
    fence = _backticks(text, 3)
    return f"{fence}text\n{text}\n{fence}\n"


def row(cells: Iterable[str]) -> str:
    """The cells are Markdown already. Even in code, a pipe ends a cell unless it is escaped."""
    escaped = (re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in cells)
    return f"| {' | '.join(escaped)} |\n"


def table_head(words: Iterable[str], numbers: Iterable[str]) -> str:
    """Columns of words, then right-aligned columns of numbers."""
    words, numbers = list(words), list(numbers)
    return row([*words, *numbers]) + row(["---"] * len(words) + ["---:"] * len(numbers))
