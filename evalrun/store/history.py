"""The history of releases beside a baseline: JSON Lines, a line for each release and then one for each of its cases."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec

from evalrun.core.errors import InputError
from evalrun.core.release import CaseEntry, Release, release_of
from evalrun.core.results import Results, Sample
from evalrun.core.text import count
from evalrun.core.transcript import Record
from evalrun.store.baselines import baseline_file
from evalrun.store.files import check_version, write_atomically

FORMAT_VERSION = 1
SUFFIX = ".history.jsonl"
_RESTORE = "Restore it from git, or delete it to start a new history."


class _Header(Record):
    format_version: int


def history_path(baselines_dir: Path, name: str) -> Path:
    return baseline_file(baselines_dir, name).with_suffix(SUFFIX)


def history_names(baselines_dir: Path) -> list[str]:
    """The baselines that have a history."""
    return sorted(path.name.removesuffix(SUFFIX) for path in baselines_dir.glob(f"*{SUFFIX}"))


def check_history(baselines_dir: Path, name: str) -> None:
    """Raises InputError if a release could not be added, so that the caller can refuse before it writes anything."""
    read_history(baselines_dir, name)


def record_release(baselines_dir: Path, baseline: Results, measured: list[Sample]) -> Path:
    """Adds the baseline under its label. A label that is already there is replaced where it stands."""
    if not (label := (baseline.label or "").strip()):
        raise InputError("a release needs a label", remedy="Give one, such as --label 1.3.0.")
    releases = {release.label: release for release in read_history(baselines_dir, baseline.name)}
    releases[label] = release_of(baseline, measured, label, datetime.now(UTC).date().isoformat())
    lines: list[Record] = [_Header(FORMAT_VERSION)]
    for release in releases.values():
        lines += [msgspec.structs.replace(release, cases={}), *release.cases.values()]
    path = history_path(baselines_dir, baseline.name)
    write_atomically(path, msgspec.json.Encoder().encode_lines(lines))
    return path


def read_history(baselines_dir: Path, name: str) -> list[Release]:
    """Oldest first. Empty if no release was saved."""
    path = history_path(baselines_dir, name)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return []
    except UnicodeDecodeError:
        raise InputError("the history is not UTF-8", file=path, remedy=_RESTORE) from None
    except OSError as error:
        raise InputError(f"the history cannot be read: {error.strerror}", file=path) from None
    releases = _parse(text, path)
    for release in releases:
        if len(release.cases) != release.case_count:
            expected = count(release.case_count, "case")
            problem = f"release {release.label} should have {expected}, and has {len(release.cases)}"
            raise InputError(f"the history is damaged: {problem}", file=path, remedy=_RESTORE)
    return releases


def _parse(text: str, path: Path) -> list[Release]:
    decoder = msgspec.json.Decoder(Release | CaseEntry)
    releases: dict[str, Release] = {}
    current: Release | None = None
    lines = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())
    for index, (number, line) in enumerate(lines):
        if line.startswith("<<<<<<<"):
            remedy = "Keep the releases of both sides, oldest first, and delete the marker lines."
            raise InputError("the history has an unresolved merge conflict", file=path, line=number, remedy=remedy)
        try:
            if index == 0:
                check_version(msgspec.json.decode(line, type=_Header).format_version, FORMAT_VERSION, path)
                continue
            entry = decoder.decode(line)
            if isinstance(entry, Release):
                if entry.label in releases:
                    raise ValueError(f"release {entry.label} is there twice")
                current = releases[entry.label] = entry
            elif current is None:
                raise ValueError("a case stands before the first release")
            elif entry.scale[0] >= entry.scale[1]:
                raise ValueError("a scale must go from low to high")
            else:
                current.cases[entry.id] = entry
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"the history is damaged: {error}", file=path, line=number, remedy=_RESTORE) from None
    return list(releases.values())
