"""All that one reconcile has of the world outside its app's cluster."""

from collections.abc import Callable
from dataclasses import dataclass

from reconciler.engine.lease import Lease
from reconciler.engine.services import Services
from reconciler.engine.status.writer import StatusWriter
from reconciler.engine.timing import Alarms
from reconciler.model.application import Application
from reconciler.store.leases import Triggers


@dataclass(frozen=True, kw_only=True)
class Ports:
    """The worker's services, why the task runs, and where it saves, reports progress and asks to be woken."""

    services: Services
    triggers: Triggers
    lease: Lease
    status: StatusWriter
    alarms: Alarms
    progress: Callable[[str], None]

    @classmethod
    def open(cls, app: Application, triggers: Triggers, services: Services, progress: Callable[[str], None]) -> "Ports":
        lease, alarms = Lease(services, triggers), Alarms(triggers.now)
        shows_busy = bool(services.config.argocd_redis_url)
        status = StatusWriter(app, services.installation, lease.check, triggers.began_at, shows_busy=shows_busy)
        return cls(services=services, triggers=triggers, lease=lease, status=status, alarms=alarms, progress=progress)

    @property
    def not_before(self) -> float:
        """Shared reads must have begun after the task was last asked for."""
        return self.triggers.local_time(self.triggers.noted_at)

    def now(self) -> float:
        return self.triggers.now()
