"""Finds Argo CD's application controller. Two controllers of the same Applications would undo each other's work."""

import logging
from dataclasses import dataclass

from reconciler.cluster.api import Cluster
from reconciler.cluster.errors import Forbidden
from reconciler.errors import InputError
from reconciler.model.objects import Manifest, labels_of

_PROGRAM = "argocd-application-controller"

log = logging.getLogger(__name__)


class BesideArgoCD(InputError):
    """Argo CD's application controller has replicas in our namespace."""


@dataclass(frozen=True)
class Controller:
    kind: str
    name: str
    wanted: int
    running: int


def refuse_beside_argocd(control: Cluster, namespace: str) -> None:
    """Raises InputError if the controller has replicas. An outage is raised as it is: it proves nothing."""
    if found := active_controllers(control, namespace):
        raise BesideArgoCD(
            f"Argo CD's application controller is running in the namespace {namespace}, and two controllers would "
            f"undo each other's work. {' '.join(_advice(controller, namespace) for controller in found)} "
            "`reconciler compare-argocd` is safe to run beside it."
        )


def active_controllers(control: Cluster, namespace: str) -> list[Controller]:
    found = []
    for kind in ("StatefulSet", "Deployment"):
        try:
            workloads = control.list("apps", kind, namespace).items
        except Forbidden as error:
            if error.status != 403:
                raise
            log.warning("cannot tell whether Argo CD runs here: not allowed to list %ss in %s", kind, namespace)
            continue
        for workload in filter(is_application_controller, workloads):
            wanted = workload["spec"].get("replicas", 1)
            running = (workload.get("status") or {}).get("replicas", 0)
            if wanted or running:
                found.append(Controller(kind, workload["metadata"]["name"], wanted, running))
    return found


def is_application_controller(workload: Manifest) -> bool:
    """By name, labels or program, since Helm and the operator put a name of their own in front."""
    name, labels = workload["metadata"]["name"], labels_of(workload)
    containers = workload["spec"]["template"]["spec"]["containers"]
    words = [word for container in containers for part in ("command", "args") for word in container.get(part) or ()]
    return (
        name.endswith((_PROGRAM, "argo-cd-application-controller"))
        or labels.get("app.kubernetes.io/name") == _PROGRAM
        or (
            labels.get("app.kubernetes.io/part-of") == "argocd"
            and labels.get("app.kubernetes.io/component") == "application-controller"
        )
        or any(word.rpartition("/")[2] == _PROGRAM for word in words)
    )


def _advice(controller: Controller, namespace: str) -> str:
    target = f"{controller.kind.lower()}/{controller.name}"
    if controller.wanted:
        return f"Stop it with `kubectl -n {namespace} scale {target} --replicas=0`."
    return f"Wait until the last pod of {target} is gone."
