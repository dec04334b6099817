"""Keeps calls in flight at what the endpoint bears, and knows when to give up on it."""

import asyncio
from collections import deque

from pytest_agentgate.common import clock, http

# A per-minute limit must get the time to lift.
PATIENCE_SECONDS = 70
# A key that never worked gets about 15 s, and an account that is said to have no quota about 4 s.
_ROUNDS_WITHOUT_ANY_SUCCESS = 6
_ROUNDS_WITHOUT_QUOTA = 4
# Calls that start together end together, and then queue for the processor in every round. So the
# first ones start this many seconds apart, which is about what it takes to handle one.
_STAGGER = 0.0015


class Throttle:
    """A first-come, first-served limit that shrinks on a rate limit and grows back on success."""

    def __init__(self, most: int) -> None:
        self.limit: float = most
        self.ever_succeeded = False
        # Calls that were sent together are refused together, and count as one round.
        self.round = 0
        self._most = most
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._refused_rounds = 0
        self._refused_since = 0.0
        self._paused_until = 0.0
        self._unused_slots = most
        self._next_start = 0.0

    async def acquire(self, *, first: bool = False) -> None:
        """A retry goes `first`, since pytest is already waiting for its result."""
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        if first:
            self._waiting.appendleft(turn)
        else:
            self._waiting.append(turn)
        self._admit()
        try:
            await turn
            if self._unused_slots:
                await self._stagger()
            while (pause := self._paused_until - clock.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(pause)
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        self._in_flight -= 1
        self._admit()

    def succeeded(self) -> None:
        self.ever_succeeded = True
        self._refused_rounds = 0
        self.limit = min(self._most, self.limit + 0.5)

    def refused(
        self, sent_in_round: int, retry_after: float | None, *, out_of_quota: bool
    ) -> float | None:
        """Take in a 429. Returns the seconds to wait, or None where waiting is hopeless."""
        now = clock.monotonic()
        if sent_in_round == self.round:
            self.round += 1
            self.limit = max(1, min(self.limit, self._in_flight) * 0.6)
            if self._refused_rounds == 0:
                self._refused_since = now
            self._refused_rounds += 1
        backoff = http.backoff(self._refused_rounds)
        pause = backoff if retry_after is None else retry_after
        if now + pause - self._refused_since > PATIENCE_SECONDS and self._refused_rounds:
            return None
        if not self.ever_succeeded and self._refused_rounds >= _ROUNDS_WITHOUT_ANY_SUCCESS:
            return None
        if out_of_quota and self._refused_rounds >= _ROUNDS_WITHOUT_QUOTA:
            return None
        if self._refused_rounds > 1:
            pause = max(pause, backoff) if self.ever_succeeded else pause
            self._paused_until = now + pause
        return min(pause, PATIENCE_SECONDS)

    async def _stagger(self) -> None:
        self._unused_slots -= 1
        now = clock.monotonic()
        start = max(now, self._next_start)
        self._next_start = start + _STAGGER
        if start > now:
            await asyncio.sleep(start - now)

    def _admit(self) -> None:
        while self._waiting and self._in_flight < int(self.limit):
            turn = self._waiting.popleft()
            if not turn.done():
                self._in_flight += 1
                turn.set_result(None)
