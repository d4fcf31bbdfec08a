"""The console that every command prints to."""

import os
import sys
from typing import IO, TextIO, cast

from rich.console import Console

from evalrun.reports.safe_text import encodable, without_commands


class _GuardedStream:
    """Sees lines after rich has wrapped them, which is when `::` may have come to stand first."""

    def __init__(self, stream: TextIO):
        self.encoding = stream.encoding or "utf-8"
        self.isatty, self.fileno = stream.isatty, stream.fileno
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(without_commands(encodable(text, self.encoding)))
            self._stream.flush()
        except BrokenPipeError:
            # A reader that stops early, as `head` does, must not change the exit code or cost the report files.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
        return len(text)

    def flush(self) -> None:
        """Each write has done so."""


def make_console(*, stderr: bool = False) -> Console:
    """Reads no markup or emoji codes. Control characters are for the caller to spell out, with `printable`."""
    stream = _GuardedStream(sys.stderr if stderr else sys.stdout)
    return Console(file=cast(IO[str], stream), markup=False, highlight=False, emoji=False)
