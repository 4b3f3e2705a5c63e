"""What the API servers say was written."""

import json
import re
import threading
from dataclasses import dataclass
from datetime import datetime

from reconciler.sandbox.control_plane import ADMIN

# The roles sign in with the administrator's token, and the run itself with a certificate.
PRODUCT, PERSON = ADMIN, "person"
GENERATION = "chaos/generation"
HOOK_RUN = "gitops-reconciler/hook-run"
RULES = [
    {
        "level": "RequestResponse",
        "users": [PRODUCT, PERSON],
        "verbs": ["create", "update", "patch", "delete", "deletecollection"],
    },
    {"level": "None"},
]
_LABEL = re.compile(r"reconcile/(\d+)/([\d.]+)")


@dataclass(frozen=True, order=True)
class Reconcile:
    """As tests/chaos/worker.py labels it in the User-Agent."""

    began: float
    pid: int


@dataclass(frozen=True, kw_only=True)
class Write:
    """One request that was no dry run. The fields from `uid` on describe the object that it left."""

    at: float
    namespace: str
    name: str
    resource: str = "configmaps"
    verb: str = "patch"
    code: int = 200
    user: str = PRODUCT
    reconcile: Reconcile | None = None
    precondition: str = ""
    uid: str = ""
    version: int = 0
    generation: int = 0
    ignored: str | None = None
    hook_run: str = ""

    @property
    def ours(self):
        return self.user == PRODUCT

    @property
    def deletes(self):
        return self.verb.startswith("delete")

    @property
    def refused(self):
        """A request that timed out may still have been carried out, so only these are known to have done nothing."""
        return 400 <= self.code < 500

    def __str__(self):
        when = datetime.fromtimestamp(self.at).strftime("%H:%M:%S.%f")[:-3]
        by = f"worker {self.reconcile.pid}" if self.reconcile else self.user
        return f"{when} {self.verb} {self.resource} {self.namespace}/{self.name} by {by} ({self.code})"


def parse(event):
    """The Write that an audit event describes, or None."""
    if "objectRef" not in event or "dryRun=All" in event["requestURI"]:
        return None
    target, code = event["objectRef"], event.get("responseStatus", {}).get("code", 500)
    sent = event.get("requestObject") or {}
    left = (event.get("responseObject") or {}) if code < 300 else {}
    metadata = left.get("metadata", {})
    notes = metadata.get("annotations", {})
    label = _LABEL.search(event.get("userAgent", ""))
    return Write(
        at=datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        resource=target["resource"],
        verb=event["verb"],
        code=code,
        user=event["user"]["username"],
        reconcile=Reconcile(float(label[2]), int(label[1])) if label else None,
        precondition=(sent.get("preconditions") or sent.get("metadata") or {}).get("resourceVersion", ""),
        uid=metadata.get("uid", ""),
        version=int(metadata.get("resourceVersion", 0)),
        generation=int(notes.get(GENERATION, 0)),
        ignored=left.get("data", {}).get("ignored"),
        hook_run=notes.get(HOOK_RUN, ""),
    )


class AuditLogs:
    """Follows the logs as they grow. `published` is given each status and Event that we wrote, as text."""

    def __init__(self, paths, published):
        self._offsets = dict.fromkeys(paths, 0)
        self._published = published
        self._writes = []
        self._lock = threading.Lock()

    def writes(self, start=0):
        with self._lock:
            for path in self._offsets:
                for line in self._new_lines(path):
                    self._read(line)
            return self._writes[start:]

    def _new_lines(self, path):
        if not path.exists():
            return []
        with path.open("rb") as file:
            file.seek(self._offsets[path])
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offsets[path] += len(whole + newline)
        return whole.splitlines()

    def _read(self, line):
        # A server that was killed may have left half a line in front of its successor's first.
        event = json.loads(line[line.rindex(b'{"kind":"Event","apiVersion":"audit.k8s.io') :])
        if write := parse(event):
            self._writes.append(write)
            if write.ours and write.resource in ("applications", "events"):
                self._published(write.resource, json.dumps(event.get("requestObject")))
