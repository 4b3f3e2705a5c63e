"""Limits on rate and memory. Used from the server's one thread."""

from dataclasses import dataclass

BURST_SECONDS = 10
# Nearly every push is smaller, and so is never turned away for what others are sending.
SMALL_BODY = 256 << 10
LARGE_BODIES = 3


class Allowance:
    """So many requests a second, of which ten seconds' worth may come at once."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._left = self._most = max(1.0, per_second * BURST_SECONDS)
        self._asked_at = 0.0

    def take(self, now: float) -> bool:
        self._left = min(self._most, self._left + (now - self._asked_at) * self._per_second)
        self._asked_at = now
        if self._left < 1:
            return False
        self._left -= 1
        return True


@dataclass
class Memory:
    """A signature can be checked only once the body is here, so strangers can make us hold bodies."""

    held: int = 0

    def grow(self, before: int, after: int, max_body: int) -> bool:
        more = max(after - SMALL_BODY, 0) - max(before - SMALL_BODY, 0)
        if more > 0 and self.held + more > LARGE_BODIES * max_body:
            return False
        self.held += more
        return True
