"""Takes a namespace's `managedNamespaceMetadata` over from Argo CD, so that a key which leaves the spec is removed."""

from collections.abc import Callable
from contextlib import suppress

from reconciler.cluster.api import Cluster
from reconciler.cluster.errors import Conflict
from reconciler.diff.fields import entries_of, members_of
from reconciler.model.objects import Manifest, ObjectKey
from reconciler.model.tracking import ARGOCD_MANAGERS, Tracking

# Argo CD adds this to every namespace whose metadata it manages.
_SIGN = ("f:metadata", "f:annotations", "f:argocd.argoproj.io/sync-options")


def drop_argocd_metadata(cluster: Cluster, key: ObjectKey, tracking: Tracking, before: Callable[[], None]) -> None:
    """Call it after applying our own: what Argo CD then holds alone has left the spec."""
    live = cluster.get(key, "v1")
    if live is None or tracking.owner(key, live):  # It is in some app's manifests, and those fields are that app's.
        return
    entries = entries_of(live)
    theirs = [e for e in entries if e.manager in ARGOCD_MANAGERS and e.applied and _SIGN in e.members]
    if not theirs:
        return
    rest = [entry for entry in entries if entry not in theirs]
    metadata: Manifest = {
        "resourceVersion": live["metadata"]["resourceVersion"],
        "managedFields": [entry.raw for entry in rest],
    }
    for member in members_of(theirs) - members_of(rest):
        if len(member) == 3 and member[:2] in (("f:metadata", "f:labels"), ("f:metadata", "f:annotations")):
            metadata.setdefault(member[1][2:], {})[member[2][2:]] = None
    before()
    with suppress(Conflict):  # The next sync tries again.
        cluster.patch(key, {"metadata": metadata}, version="v1")
