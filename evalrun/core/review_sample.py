"""Which answers a person is asked to label, and in what order."""

from collections.abc import Callable, Hashable
from math import ceil
from typing import NamedTuple

from evalrun.core.calibration import rating_by_thresholds
from evalrun.core.fingerprint import fingerprint
from evalrun.core.label import Picked
from evalrun.core.results import CaseResult, Results, Sample

DEFAULT_SHARE, FEWEST_BY_DEFAULT, MOST_BY_DEFAULT = 0.1, 30, 100
# Of the scale: half a point out of ten.
BORDER = 0.05


class Pick(NamedTuple):
    case: CaseResult
    sample: Sample
    picked: Picked


def pick_samples(
    run: Results,
    share: float | None,
    hard: int | None,
    votes_split: Callable[[CaseResult, Sample], bool],
    answer_of: Callable[[Pick], Hashable],
) -> list[Pick]:
    """The same run always gives the same picks, and a larger share keeps the random ones of a smaller.

    `hard` is the most borderline and disputed answers to add. They are mixed in, so that their place tells nothing.
    """

    def shuffled(picks: list[Pick], purpose: str) -> list[Pick]:
        return sorted(picks, key=lambda pick: fingerprint([purpose, run.name, pick.case.id, pick.sample.repeat]))

    graded = [Pick(case, sample, "random") for case in run.cases.values() for sample in case.samples if sample.scores]
    graded = shuffled(graded, "draw")
    if share is None:
        wanted = min(max(ceil(DEFAULT_SHARE * len(graded)), FEWEST_BY_DEFAULT), MOST_BY_DEFAULT)
        # Repeats often give the same answer, which makes only one label.
        size, answers = 0, set[Hashable]()
        while size < len(graded) and len(answers - {None}) < wanted:
            answers.add(answer_of(graded[size]))
            size += 1
    else:
        wanted = size = ceil(round(share * len(graded), 6))
    room = ceil(wanted / 3) if hard is None else hard
    by_case: dict[str, Pick] = {}
    for case, sample, _ in sorted(graded[size:], key=lambda pick: pick.case.kind != "safety"):
        if len(by_case) >= room:
            break
        if case.id in by_case:
            continue
        if _is_disputed(case, sample) or votes_split(case, sample):
            by_case[case.id] = Pick(case, sample, "disputed")
        elif _is_borderline(case, sample):
            by_case[case.id] = Pick(case, sample, "borderline")
    return shuffled([*graded[:size], *by_case.values()], "order")


def _is_borderline(case: CaseResult, sample: Sample) -> bool:
    reach = BORDER * (case.scale[1] - case.scale[0]) + 1e-9
    return any(abs(sample.scores[name] - threshold) <= reach for name, threshold in case.thresholds.items())


def _is_disputed(case: CaseResult, sample: Sample) -> bool:
    """The judge passed an answer that failed a check, or most repeats of the case got the other verdict."""
    passed = rating_by_thresholds(sample.scores, case.thresholds).passed
    verdicts = [rating_by_thresholds(other.scores, case.thresholds).passed for other in case.samples if other.scores]
    return bool(passed and sample.checks_passed is False) or 2 * verdicts.count(passed) <= len(verdicts)
