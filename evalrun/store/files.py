"""Writes that leave the old file whole if they fail, and locks between processes."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from evalrun.core.errors import InputError


def write_atomically(path: Path, data: bytes) -> None:
    replace_together({path: [data]})


def replace_together(contents: Mapping[Path, Iterable[bytes]]) -> None:
    """Writes every file aside first, and only then swaps them in, in the order given."""
    staged: dict[Path, Path] = {}
    try:
        for path, chunks in contents.items():
            target = path.resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            staged[target] = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
            with staged[target].open("wb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
        for target, aside in staged.items():
            aside.replace(target)
    finally:
        for aside in staged.values():
            aside.unlink(missing_ok=True)


def make_ignored(folder: Path) -> None:
    """A folder that keeps itself out of git."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")


@contextmanager
def locked(file: Path, busy: str, wait: float = 0) -> Iterator[None]:
    """Holds a lock that the system frees even if the process is killed."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(file).acquire(timeout=wait)
    except Timeout:
        raise InputError(busy, remedy="Wait for it to finish, or stop it.") from None
    with lock:
        yield


class NewerFormat(InputError):
    """Unlike a damaged file, it must not be written over."""


def check_version(found: int, newest: int, file: Path | str) -> None:
    if not 1 <= found <= newest:
        raise NewerFormat(f"this file has format version {found}", file=file, remedy="Upgrade evalrun to read it.")
