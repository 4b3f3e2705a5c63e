"""Whether a worker or beat is alive and ready. Times are passed in, so that the rules can be tested as a table."""

from dataclasses import dataclass

# A loop that has been quiet for longer is not taking work, whatever the cause.
READY_SECONDS = 15.0
# Every call that a task makes has a deadline, so all slots standing still for this long is a deadlock.
FULL_SECONDS = 1800.0


@dataclass(frozen=True, kw_only=True)
class Vitals:
    """Each age is in seconds."""

    # Since the main loop last turned; None before its first turn.
    loop_age: float | None
    # Since Redis last failed, or else since the process started.
    redis_good_for: float
    redis_problem: str = ""
    # For how long every slot has been held by the same tasks.
    full_for: float = 0.0
    stopping: bool = False

    def is_alive(self, stall_seconds: float) -> bool:
        """The loop stands still while it waits for Redis, and a restart would not help: that time does not count."""
        if self.stopping or self.redis_problem or self.loop_age is None:
            return True
        return min(self.loop_age, self.redis_good_for) < stall_seconds and self.full_for < FULL_SECONDS

    def why_not_ready(self) -> str:
        if self.stopping:
            return "shutting down"
        if self.redis_problem:
            return f"cannot reach Redis: {self.redis_problem}"
        if self.loop_age is None:
            return "starting"
        return "" if self.loop_age < READY_SECONDS else f"has looked for no work in {self.loop_age:.0f}s"
