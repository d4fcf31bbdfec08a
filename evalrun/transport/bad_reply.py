"""Replies that came with a good status and are still no answer."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from evalrun.core.errors import CallError, RunStopped
from evalrun.core.text import shorten
from evalrun.transport.failures import NO_QUOTA, error_message
from evalrun.transport.redaction import Redactor
from evalrun.transport.reply import parse_json

_TRANSIENT = re.compile(r"overloaded|rate.?limit|server_error|api_error|timeout|unavailable|\b(?:429|5\d\d)\)", re.I)


class BadReply(Exception):
    """`problem` follows the caller's name ("the agent …"). `quote` is the other side's own words."""

    def __init__(self, problem: str, quote: str = "", *, retryable: bool = False, remedy: str = ""):
        super().__init__(problem)
        self.problem, self.quote, self.retryable, self.remedy = problem, quote, retryable, remedy


class _NoQuota(BadReply):
    """Streams and gateways say this under status 200."""


def cut_short(missing: str) -> BadReply:
    return BadReply(f"sent a stream that was cut short ({missing})", retryable=True)


def reported_error(message: str) -> BadReply:
    if NO_QUOTA.search(message) or message.endswith("(402)"):
        return _NoQuota("is out of quota or credit", message)
    return BadReply("reported an error", message, retryable=bool(_TRANSIENT.search(message)))


def json_or_none(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return None


def refuse_error_envelope(body: Any) -> None:
    if message := error_message(body):
        raise reported_error(message)


@contextmanager
def reading(who: str, redactor: Redactor) -> Iterator[None]:
    """Turns whatever goes wrong in reading a reply into a lost sample, or a stopped run, with a redacted message."""
    try:
        yield
    except BadReply as bad:
        quote = shorten(" ".join(redactor.text(bad.quote).split()), 300)
        problem = f"{who} {redactor.text(bad.problem)}" + (f": {quote}" if quote else "")
        problem = f"{problem.removesuffix('.')}. {bad.remedy}" if bad.remedy else problem
        if isinstance(bad, _NoQuota):
            raise RunStopped(problem) from None
        raise CallError(problem, retryable=bad.retryable) from None
    except (AttributeError, LookupError, TypeError) as error:
        detail = f" (it has no {shorten(redactor.text(str(error)), 120)})" if isinstance(error, KeyError) else ""
        raise CallError(f"{who} sent a reply that does not follow its protocol{detail}") from None
