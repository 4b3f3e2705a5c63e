"""How often apps are polled."""

from dataclasses import dataclass

from reconciler.errors import InputError
from reconciler.model.settings import Settings
from reconciler.model.source import Source

_DEFAULTS = {"timeout.reconciliation": 120.0, "timeout.reconciliation.jitter": 60.0}


@dataclass(frozen=True)
class Polling:
    """An interval of 0 turns polling off."""

    interval: float
    jitter: float
    # Settings that could not be read. Their defaults apply: a typo must not stop the fleet.
    problems: tuple[str, ...] = ()

    @property
    def ref_age(self) -> float:
        """A poll may reuse a ref lookup this old, so that Git work grows with repositories rather than apps."""
        return min(self.interval / 4, 15.0)

    def lookup_slack(self, source: Source, *, is_poll: bool) -> float:
        """How much older still it may be. A Helm index can be very large, so an interval's polls share a download."""
        return self.interval if is_poll and source.chart else 0


def polling(settings: Settings) -> Polling:
    values, problems = [], []
    for key, default in _DEFAULTS.items():
        try:
            values.append(settings.duration(key, default))
        except InputError as error:
            values.append(default)
            problems.append(str(error))
    return Polling(values[0], values[1], tuple(problems))
