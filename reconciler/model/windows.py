"""A project's sync windows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Closed:
    """Syncing is not allowed just now. `recheck_at` is when that may next change."""

    message: str
    recheck_at: float | None
