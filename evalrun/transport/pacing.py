"""Finds how many requests an endpoint can take at once, and how often."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass

from evalrun.core.config.endpoint import Limits

FIRST_WINDOW = 2
AUTO_CEILING = 128
# Latency may grow to this many times that of a lightly loaded server before the window stops growing.
TOLERATED_SLOWDOWN = 8
# After a 429, go on a little above the rate that was accepted, and double it over this many seconds.
RATE_HEADROOM, RATE_DOUBLING = 1.2, 4.0
SLOWEST_RATE = 1.0


@dataclass(slots=True)
class Ticket:
    """One admitted request, and the state of the endpoint when it was sent."""

    sent_at: float
    finished_before: int
    lightly_loaded: bool


class Window:
    """How many requests may be in flight.

    Each reply gives a throughput: the replies that came while it was out, over its latency. By Little's law, a
    window of throughput x patience keeps the wait under `patience` even on a server that takes one request at a
    time, while on a parallel server it multiplies with every round trip.
    """

    def __init__(self, ceiling: int, timeout: float, *, adaptive: bool):
        self._ceiling, self._timeout, self._adaptive = ceiling, timeout, adaptive
        self.size: float = min(FIRST_WINDOW, ceiling) if adaptive else ceiling
        self.finished = 0
        self._light_latency = 0.0
        self._shrunk_at = 0.0

    def succeeded(self, ticket: Ticket, now: float) -> None:
        self.finished += 1
        if not self._adaptive:
            return
        latency = max(now - ticket.sent_at, 1e-4)
        if ticket.lightly_loaded or not self._light_latency:
            self._light_latency = max(latency, (self._light_latency + latency) / 2)
        patience = min(self._timeout / 2, TOLERATED_SLOWDOWN * self._light_latency)
        bearable = (self.finished - ticket.finished_before) / latency * patience
        if bearable > self.size:
            grown = self.size + 1 / self.size**0.5 if self._shrunk_at else bearable
            self.size = min(grown, self._ceiling)
        elif latency > self._timeout / 2 and self.size > FIRST_WINDOW:
            self.size = max(FIRST_WINDOW, self.size - 1)

    def overloaded(self, ticket: Ticket, now: float, share: float) -> None:
        # Requests that were already out at the last cut say nothing about the new size.
        if self._adaptive and ticket.sent_at >= self._shrunk_at:
            self.size, self._shrunk_at = max(1.0, self.size * share), now


class Rate:
    """When the next request may leave: by the configured limits, and by what 429s have taught."""

    def __init__(self, limits: Limits):
        self._limits = limits
        self._next_at = self._paused_until = 0.0
        self._learned: float | None = None
        self._throttled = False
        self._counting_since: float | None = None
        self._accepted = 0

    def free_at(self) -> float:
        return max(self._next_at, self._paused_until)

    def sent(self, now: float, tokens: int) -> None:
        if self._counting_since is None:
            self._counting_since = now
        if self._throttled:
            # Measured once the pause is over, when every refusal of the burst has come back.
            accepted_rate = self._accepted / max(now - self._counting_since, 1e-3)
            self._learned = max(RATE_HEADROOM * accepted_rate, (self._learned or 0) / 2, SLOWEST_RATE)
            self._throttled, self._counting_since, self._accepted = False, now, 0
        self._accepted += 1
        gap = 60 / self._limits.requests_per_minute if self._limits.requests_per_minute else 0.0
        if self._learned:
            doublings = min((now - self._counting_since) / RATE_DOUBLING, 20)
            gap = max(gap, 1 / (self._learned * 2**doublings))
        # A timer that fires a little late must not lower the rate.
        self._next_at = max(self._next_at, now - gap / 2) + gap
        self.spent(tokens)

    def spent(self, tokens: int) -> None:
        if self._limits.tokens_per_minute:
            self._next_at += 60 * tokens / self._limits.tokens_per_minute

    def throttled(self) -> None:
        self._accepted -= 1
        self._throttled = True

    def pause(self, until: float) -> None:
        self._paused_until = max(self._paused_until, until)


class Slots:
    """The cap on all requests in flight, shared by every endpoint of a run."""

    def __init__(self, concurrency: int | None):
        self.concurrency = concurrency
        self.taken = 0
        self.pacers: list[Pacer] = []

    @property
    def free(self) -> bool:
        return self.concurrency is None or self.taken < self.concurrency

    def hand_out(self) -> None:
        """Admits whoever has waited longest, among the endpoints that can take a request now."""
        while self.free and (ready := [pacer for pacer in self.pacers if pacer.ready()]):
            min(ready, key=Pacer.waiting_since).admit()


class Pacer:
    """The queue in front of one endpoint. All workers wait in it, so all slow down together."""

    def __init__(self, slots: Slots, limits: Limits, timeout: float):
        ceiling = limits.concurrency or slots.concurrency or AUTO_CEILING
        self.window = Window(ceiling, timeout, adaptive=slots.concurrency is None)
        self.rate = Rate(limits)
        self._slots = slots
        self._in_flight = 0
        self._waiting: deque[tuple[float, int, asyncio.Future[Ticket]]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        slots.pacers.append(self)

    async def enter(self, tokens: int, *, retry: bool) -> Ticket:
        """Waits for this request's turn. A retry has waited once already, and goes first."""
        turn: asyncio.Future[Ticket] = asyncio.get_running_loop().create_future()
        if retry:
            self._waiting.appendleft((0.0, tokens, turn))
        else:
            self._waiting.append((time.monotonic(), tokens, turn))
        self._slots.hand_out()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self._in_flight -= 1
        self._slots.taken -= 1
        self._slots.hand_out()

    def waiting_since(self) -> float:
        return self._waiting[0][0]

    def ready(self) -> bool:
        while self._waiting and self._waiting[0][2].cancelled():
            self._waiting.popleft()
        if not self._waiting or self._in_flight >= int(self.window.size):
            return False
        wait = self.rate.free_at() - time.monotonic()
        if wait > 0 and self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(wait, self._wake)
        return wait <= 0

    def admit(self) -> None:
        _, tokens, turn = self._waiting.popleft()
        now = time.monotonic()
        self._in_flight += 1
        self._slots.taken += 1
        self.rate.sent(now, tokens)
        turn.set_result(Ticket(now, self.window.finished, self._in_flight <= FIRST_WINDOW))

    def _wake(self) -> None:
        self._timer = None
        self._slots.hand_out()
