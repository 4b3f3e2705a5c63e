"""Whether one live object works. This says nothing about whether it matches Git."""

from collections.abc import Callable

from reconciler.health import batch, extensions, infrastructure, pods, workloads
from reconciler.health.fields import Fields, Malformed
from reconciler.health.verdicts import progressing, unknown
from reconciler.model.objects import Manifest
from reconciler.model.redact import safe_message
from reconciler.model.settings import Settings
from reconciler.model.verdicts import Health

HOOK_FINALIZER = "argocd.argoproj.io/hook-finalizer"
_MESSAGE_LIMIT = 500

Check = Callable[[Fields], Health]

_BUILT_IN: dict[tuple[str, str], Check] = {
    ("", "PersistentVolumeClaim"): infrastructure.volume_claim,
    ("", "Pod"): pods.pod,
    ("", "Service"): infrastructure.service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): extensions.definition,
    ("apiregistration.k8s.io", "APIService"): extensions.api_service,
    ("apps", "DaemonSet"): workloads.daemon_set,
    ("apps", "Deployment"): workloads.deployment,
    ("apps", "ReplicaSet"): workloads.replica_set,
    ("apps", "StatefulSet"): workloads.stateful_set,
    ("argoproj.io", "ApplicationSet"): extensions.application_set,
    ("argoproj.io", "Workflow"): batch.workflow,
    ("autoscaling", "HorizontalPodAutoscaler"): infrastructure.autoscaler,
    ("batch", "CronJob"): batch.cron_job,
    ("batch", "Job"): batch.job,
    ("extensions", "Ingress"): infrastructure.ingress,
    ("networking.k8s.io", "Ingress"): infrastructure.ingress,
    ("policy", "PodDisruptionBudget"): infrastructure.disruption_budget,
}
_BUILT_IN_FOR_HOOKS = {**_BUILT_IN, ("", "Pod"): pods.hook_pod}


def judge(obj: Manifest, settings: Settings | None = None, *, hook: bool = False) -> Health | None:
    """None for a kind that has no health. An object that cannot be read is Unknown, never an exception."""
    fields = Fields(obj)
    try:
        metadata = fields["metadata"]
        # Our finalizer holds a deleted hook so that its outcome can still be read.
        if metadata.has("deletionTimestamp") and HOOK_FINALIZER not in metadata.values("finalizers"):
            return progressing("Being deleted")
        check = _choose_check(fields.text("apiVersion").rpartition("/")[0], fields.text("kind"), settings, hook=hook)
        if check is None:
            return None
        health = check(fields)
    except Malformed as error:
        return unknown(f"Cannot be judged: {error}")
    return Health(health.status, safe_message(health.message, _MESSAGE_LIMIT)) if health.message else health


def _choose_check(group: str, kind: str, settings: Settings | None, *, hook: bool) -> Check | None:
    """The one place that orders checks: any from `settings` belong before the built-in ones, a fallback after."""
    return (_BUILT_IN_FOR_HOOKS if hook else _BUILT_IN).get((group, kind))
