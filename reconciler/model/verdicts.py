"""The two independent answers about an object or an app: is it as Git says, and does it work."""

from dataclasses import dataclass
from enum import StrEnum


class SyncState(StrEnum):
    SYNCED = "Synced"
    OUT_OF_SYNC = "OutOfSync"
    UNKNOWN = "Unknown"


class HealthState(StrEnum):
    """In order, from best to worst."""

    HEALTHY = "Healthy"
    SUSPENDED = "Suspended"
    PROGRESSING = "Progressing"
    MISSING = "Missing"
    DEGRADED = "Degraded"
    UNKNOWN = "Unknown"


@dataclass(frozen=True)
class Health:
    status: HealthState
    message: str = ""
