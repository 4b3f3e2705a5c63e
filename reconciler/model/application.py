"""An Application as it was read from the control cluster or a file. Each part is parsed when first needed."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from propcache import cached_property
from pydantic import ValidationError

from reconciler.errors import InputError, InvalidSpec
from reconciler.model import state_annotation
from reconciler.model.base import explain, without_nulls
from reconciler.model.objects import Manifest, ObjectKey, annotations_of, digest, labels_of
from reconciler.model.requests import ControlRequest, LogGrant
from reconciler.model.saved_state import SavedState
from reconciler.model.spec import Spec, parse_spec
from reconciler.model.status import Operation, Phase, Status
from reconciler.model.urls import repository_identity

GROUP = "argoproj.io"
VERSION = "v1alpha1"

OUR_PREFIX = "gitops-reconciler/"
STATE_ANNOTATION = f"{OUR_PREFIX}state"
REQUEST_PREFIX = f"{OUR_PREFIX}request-"
_LOG_GRANT_PREFIX = f"{OUR_PREFIX}logs-"
# A set's stamp on an Application that it has seen as its own.
SET_MEMBER = f"{OUR_PREFIX}member"
DEPENDS_ON = f"{OUR_PREFIX}depends-on"
REFRESH = "argocd.argoproj.io/refresh"
REFRESH_TIMESTAMP = "argocd.argoproj.io/refresh-timestamp"
# Argo CD's API server sets this with each refresh, for a feature that we lack.
HYDRATE = "argocd.argoproj.io/hydrate"
REFRESH_ANNOTATIONS = (REFRESH, REFRESH_TIMESTAMP, HYDRATE)
# What Argo CD's notifications controller has sent.
NOTIFIED = "notified.notifications.argoproj.io"
SKIP_RECONCILE = "argocd.argoproj.io/skip-reconcile"
RESOURCES_FINALIZER = "resources-finalizer.argocd.argoproj.io"
# The finalizers that make a deletion cascade, and how each deletes the app's objects.
CASCADING_FINALIZERS = {
    RESOURCES_FINALIZER: "Foreground",
    f"{RESOURCES_FINALIZER}/foreground": "Foreground",
    f"{RESOURCES_FINALIZER}/background": "Background",
}
# Stands in `operation` while a sync of ours runs. Without one, Argo CD's API server would refuse to terminate that
# sync, and would start another over it.
BUSY_SIGN: Manifest = {"sync": {}, "info": [{"name": f"{OUR_PREFIX}busy", "value": "see status.operationState"}]}


class OwnWrite(NamedTuple):
    """A write that gave an Application this new version, and when it was sent, by this process's clock."""

    app: str
    version: str
    sent_at: float


def is_busy_sign(operation: Manifest) -> bool:
    """Also after a client written in Go has added its empty fields, but not once a request was merged into it."""
    return {name: value for name, value in operation.items() if value} == {"info": BUSY_SIGN["info"]}


def application_key(name: str, control_namespace: str) -> ObjectKey:
    """Where the app with this instance name lives."""
    namespace, _, bare = name.rpartition("_")
    return ObjectKey(GROUP, "Application", namespace or control_namespace, bare)


def log_grant_name(grant_id: str) -> str:
    return _LOG_GRANT_PREFIX + grant_id


def is_skipped(manifest: Manifest) -> bool:
    return annotations_of(manifest).get(SKIP_RECONCILE) in ("true", "True", "TRUE", "t", "T", "1")


class Application:
    """A read-only view of the manifest, so that a broken spec still leaves its name and status usable."""

    def __init__(self, raw: Manifest, control_namespace: str) -> None:
        metadata = raw["metadata"]
        self.raw = raw
        self.key = ObjectKey(GROUP, "Application", metadata.get("namespace") or control_namespace, metadata["name"])
        at_home = self.key.namespace == control_namespace
        self.name: str = self.key.name if at_home else f"{self.key.namespace}_{self.key.name}"
        self.uid: str = metadata.get("uid", "")
        self.version: str = metadata.get("resourceVersion", "")
        self.annotations: Mapping[str, str] = annotations_of(raw)
        self.labels: Mapping[str, str] = labels_of(raw)
        self.finalizers: tuple[str, ...] = tuple(metadata.get("finalizers") or ())
        self.deleted_at: str = metadata.get("deletionTimestamp") or ""

    @cached_property
    def spec(self) -> Spec:
        """Raises InvalidSpec."""
        return parse_spec(self.raw.get("spec") or {})

    @cached_property
    def spec_for_deleting(self) -> Spec:
        """Only what deleting its objects needs, so that a broken source cannot make an app undeletable."""
        raw = self.raw.get("spec") or {}
        options = (raw.get("syncPolicy") or {}).get("syncOptions") or ()
        return Spec.model_validate(
            {
                "project": raw.get("project") or "default",
                "destination": raw.get("destination") or {},
                "syncPolicy": {"syncOptions": options},
            }
        )

    @cached_property
    def repositories(self) -> frozenset[str]:
        """The identities of the repositories that it names, even where the rest of its spec is wrong."""
        raw = self.raw.get("spec") or {}
        sources = raw.get("sources") or [raw.get("source") or {}]
        return frozenset(repository_identity(str(each["repoURL"])) for each in sources if each.get("repoURL"))

    @property
    def propagation(self) -> str:
        """How deleting the app deletes its objects; "" if they stay."""
        return next((CASCADING_FINALIZERS[name] for name in self.finalizers if name in CASCADING_FINALIZERS), "")

    @cached_property
    def status(self) -> Status:
        try:
            return Status.model_validate(self.raw.get("status") or {})
        except ValidationError as error:
            # Starting from an empty status would lose the inventory.
            raise InputError(f"the status of {self.name} cannot be read: {explain(error, 'status')}") from None

    @cached_property
    def saved(self) -> SavedState:
        return state_annotation.decode(self.annotations.get(STATE_ANNOTATION, ""), self.raw)

    @property
    def written_operation(self) -> Manifest | None:
        """The top-level `operation`, unless it is our own sign."""
        written: Manifest | None = self.raw.get("operation")
        return None if written and is_busy_sign(written) else written

    @cached_property
    def operation(self) -> Operation | None:
        """The sync that someone asked for by writing `operation`. Raises InvalidSpec."""
        if self.written_operation is None:
            return None
        try:
            return Operation.model_validate(without_nulls(self.raw["operation"]))
        except ValidationError as error:
            raise InvalidSpec(explain(error, "operation")) from None

    @cached_property
    def control_requests(self) -> tuple[ControlRequest, ...]:
        found = []
        for name, text in self.annotations.items():
            if name.startswith(REQUEST_PREFIX):
                with suppress(ValidationError):
                    found.append(ControlRequest.model_validate_json(text).changed(id=name.removeprefix(REQUEST_PREFIX)))
        return tuple(sorted(found, key=lambda request: request.at))

    @cached_property
    def log_grants(self) -> dict[str, LogGrant]:
        """By annotation. One that cannot be read grants nothing."""
        found = {name: LogGrant() for name in self.annotations if name.startswith(_LOG_GRANT_PREFIX)}
        for name in found:
            with suppress(ValidationError):
                found[name] = LogGrant.model_validate_json(self.annotations[name])
        return found

    @cached_property
    def intent(self) -> str:
        """A digest of what people set. Our own status writes leave it alone, though they raise `generation`."""
        annotations = {
            name: value
            for name, value in self.annotations.items()
            if name not in (STATE_ANNOTATION, SET_MEMBER, NOTIFIED, *REFRESH_ANNOTATIONS)
            and not name.startswith((REQUEST_PREFIX, _LOG_GRANT_PREFIX))
        }
        return digest([self.uid, self.raw.get("spec"), annotations, dict(self.labels), self.deleted_at])

    @property
    def demands(self) -> tuple[str, ...]:
        """What is being asked of the app through the control cluster, in words."""
        phase = ((self.raw.get("status") or {}).get("operationState") or {}).get("phase")
        asked = {
            "refresh annotation": REFRESH in self.annotations,
            "operation written": self.written_operation is not None,
            "sync requested": any(name.startswith(REQUEST_PREFIX) for name in self.annotations),
            "terminate requested": phase == Phase.TERMINATING,
        }
        return tuple(words for words, present in asked.items() if present)
