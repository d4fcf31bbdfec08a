"""Noise that jumps between two levels, as pass/fail results and most judge scores do.

A t-test is blind to it: three lucky samples against twelve unlucky ones show no spread at all. So each
noisy case is modelled as a coin, and the coins' exact binomial outcomes say how many cases of the suite
would show a drop as striking as a given one by chance.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, permutations
from math import ceil, log, sqrt
from typing import NamedTuple

from evalrun.core.stats.distributions import binomial
from evalrun.core.stats.series import TOLERANCE, Pair, Series, series

# A coin's bias is estimated from a few samples, which flattens the peak of its tail by about this much.
ESTIMATION_MARGIN = 2.0
# Deeper series are counted as this deep, where tails are heavier and outcomes few enough to list.
MOST_OLD, MOST_NEW = 30, 60
BIAS_STEPS = 60
GRID = 1.04
# Only a case's commonest scores have a real chance of filling a whole side.
COMMONEST = 3


class Coin(NamedTuple):
    jump: float
    high: float  # the chance of the higher level
    old_size: int
    allowed: float


def rounded_up(value: float) -> float:
    """The next point of a geometric grid through 10, so that thousands of cases fall into a few groups."""
    return 10 * GRID ** ceil(log(value / 10, GRID) - TOLERANCE)


def coin_of(pair: Pair) -> Coin | None:
    """None for a case that agrees with itself on each side."""
    side = _noisier_side(pair)
    if not side.squares:
        return None
    values = [*pair.old.values, *pair.new.values]
    jump, cut = _two_levels(side.values)
    high = len([value for value in values if value > cut]) / len(values)
    steps = min(max(round(high * BIAS_STEPS), 1), BIAS_STEPS - 1)
    return Coin(rounded_up(jump), steps / BIAS_STEPS, min(pair.old.size, MOST_OLD), pair.allowed)


def _noisier_side(pair: Pair) -> Series:
    old, new = pair.old, pair.new
    # A lone new sample cannot show that it is repeatable, so it is counted with the old ones.
    if new.size == 1 < old.size:
        return series([*old.values, *new.values])
    return old if old.squares > new.squares else new


def _two_levels(values: Sequence[float]) -> tuple[float, float]:
    """The split into low and high values that explains most variance: the levels' distance, and the cut."""
    ordered = sorted(values)
    size, total, below = len(ordered), sum(ordered), 0.0
    best = (0.0, 0.0, 0.0)
    for lows in range(1, size):
        below += ordered[lows - 1]
        jump = (total - below) / (size - lows) - below / lows
        if (explained := jump * jump * lows * (size - lows)) > best[0]:
            best = (explained, jump, (ordered[lows - 1] + ordered[lows]) / 2)
    return best[1], best[2]


def strikingness(drop: float, variance: float, leverage: float, floor: float) -> float:
    """A t statistic whose variance has a floor, so that among clean drops the larger is the more striking."""
    return drop / sqrt((variance + floor) * leverage)


class Tail:
    """How many cases are expected to reach a score by chance, from each outcome's score and expected number."""

    def __init__(self, outcomes: Iterable[tuple[float, float]]):
        ordered = sorted((-score, number) for score, number in outcomes)
        self._scores = [score for score, _ in ordered]
        self._expected = [0.0, *accumulate(number for _, number in ordered)]

    def expected(self, score: float) -> float:
        return ESTIMATION_MARGIN * self._expected[bisect_right(self._scores, -score + TOLERANCE)]


def striking_drops(coins: Counter[Coin], new_size: int, floor: float) -> Tail:
    """By `strikingness`, with `new_size` new samples of each coin."""
    size = min(new_size, MOST_NEW)
    return Tail((score, chance * number) for coin, number in coins.items() for score, chance in _drops(coin, size, floor))


def clean_drops(pairs: Iterable[Pair], new_size: int) -> Tail:
    """By size, of drops in which a noisy case repeats one score in every old sample and another in every new one."""
    shapes = Counter(
        (tuple(sorted([*pair.old.values, *pair.new.values])), pair.old.size, pair.allowed)
        for pair in pairs
        if _noisier_side(pair).squares
    )
    outcomes: defaultdict[float, float] = defaultdict(float)
    for (values, old_size, allowed), number in shapes.items():
        for (high, highs), (low, lows) in permutations(Counter(values).most_common(COMMONEST), 2):
            if high - low > allowed + TOLERANCE:
                chance = (highs / len(values)) ** old_size * (lows / len(values)) ** new_size
                outcomes[rounded_up(high - low)] += number * chance
    return Tail(outcomes.items())


def _drops(coin: Coin, new_size: int, floor: float) -> Iterable[tuple[float, float]]:
    """Each outcome in which the coin drops by more than it may: how striking it is, and how likely."""
    jump, high, old_size, allowed = coin
    leverage, freedom = 1 / old_size + 1 / new_size, max(old_size + new_size - 2, 1)
    new_chances = binomial(new_size, high)
    for old_highs, old_chance in enumerate(binomial(old_size, high)):
        for new_highs, new_chance in enumerate(new_chances):
            drop = jump * (old_highs / old_size - new_highs / new_size)
            if drop <= allowed + TOLERANCE:
                break
            if (chance := old_chance * new_chance) > 1e-12:
                squares = old_highs * (1 - old_highs / old_size) + new_highs * (1 - new_highs / new_size)
                yield strikingness(drop, jump * jump * squares / freedom, leverage, floor), chance


def chance_of_clean_split(old_size: int, new_size: int) -> float:
    """The most that any coin has of landing high in every old sample and low in every new one."""
    high = old_size / (old_size + new_size)
    return high**old_size * (1 - high) ** new_size
