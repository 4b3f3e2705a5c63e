"""Reads live objects. "Could not read" raises, and is never taken for "absent"."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from reconciler.cluster.api import Cluster, Resource
from reconciler.cluster.errors import ApiError, Forbidden, Gone, NotFound, UnknownKind
from reconciler.fan_out import side_by_side
from reconciler.model.objects import Manifest, ObjectKey
from reconciler.model.tracking import Tracking

LIST_FROM = 8
# A listed object costs the server far less than a GET, but not nothing.
LISTED_PER_WANTED = 50


def read_live(cluster: Cluster, wanted: Mapping[ObjectKey, str]) -> dict[ObjectKey, Manifest | None]:
    """Each object, in the API version given for it where that is served; None when it is proven absent."""
    batches = defaultdict(list)
    for key, version in wanted.items():
        batches[key.group, key.kind, key.namespace, version].append(key)
    found: dict[ObjectKey, Manifest | None] = {}
    for (*_, version), keys in batches.items():
        found |= _listed(cluster, keys, version) if len(keys) >= LIST_FROM else {}
    rest = [key for key in wanted if key not in found]
    found |= zip(rest, side_by_side(lambda key: cluster.get(key, wanted[key] or None), rest), strict=True)
    return {key: found[key] for key in wanted}


def _listed(cluster: Cluster, keys: list[ObjectKey], version: str) -> dict[ObjectKey, Manifest | None]:
    """The keys that a LIST settles. It gives up on a collection that is much larger than what is wanted."""
    group, kind, namespace, _ = keys[0]
    by_name = {key.name: key for key in keys}
    found: dict[ObjectKey, Manifest | None] = {}
    count = 0
    try:
        for page in cluster.pages(group, kind, namespace, version=version or None):
            for item in page.items:
                if (key := by_name.get(item["metadata"]["name"])) and item["metadata"].get("namespace", "") in (
                    "",
                    namespace,
                ):
                    found[key] = item
            count += len(page.items)
            if len(found) == len(keys) or count > LISTED_PER_WANTED * len(keys):
                return found
    except (Forbidden, Gone, NotFound, UnknownKind):
        return found
    return {key: found.get(key) for key in keys}


def events_about(cluster: Cluster, namespace: str, uid: str) -> list[Manifest]:
    """The Events about one object. They expire and may be off limits, so having none proves nothing."""
    try:
        return cluster.list("", "Event", namespace, field_selector=f"involvedObject.uid={uid}").items
    except Forbidden:
        return []


def binds_on_use(cluster: Cluster, claim: Manifest, class_name: str) -> bool:
    """Whether a claim's StorageClass is `WaitForFirstConsumer`. Credentials bound to namespaces see only its Events."""
    try:
        found = cluster.get(ObjectKey("storage.k8s.io", "StorageClass", "", class_name), "v1") or {}
    except Forbidden:
        events = events_about(cluster, claim["metadata"]["namespace"], claim["metadata"]["uid"])
        return any(event.get("reason") == "WaitForFirstConsumer" for event in events)
    return found.get("volumeBindingMode") == "WaitForFirstConsumer"


def search_tracked(
    cluster: Cluster,
    tracking: Tracking,
    *,
    namespaces: Sequence[str] = (),
    skip: Callable[[str, str], bool] = lambda group, kind: False,
) -> dict[str, dict[ObjectKey, str]]:
    """Each app's marked objects and their API versions. Given namespaces, it looks in those and at cluster scope."""
    found: dict[str, dict[ObjectKey, str]] = {}
    seen = set()
    for resource in cluster.resources():
        if resource.kind == "Event" and resource.group in ("", "events.k8s.io"):
            continue
        if skip(resource.group, resource.kind):
            continue
        for item in _metadata(cluster, resource, namespaces if namespaces and resource.namespaced else [""]):
            key, metadata = ObjectKey.of(item), item["metadata"]
            if metadata.get("ownerReferences") or not (app := tracking.owner(key, item)):
                continue
            if (uid := hash(metadata.get("uid") or key)) not in seen:
                seen.add(uid)
                key = ObjectKey._make(map(sys.intern, key))  # Thousands are kept, and an app's objects share names.
                found.setdefault(app, {})[key] = resource.version
    return found


def _metadata(cluster: Cluster, resource: Resource, namespaces: Sequence[str]) -> Iterator[Manifest]:
    for namespace in namespaces:
        try:
            pages = cluster.pages(
                resource.group, resource.kind, namespace, version=resource.version, metadata_only=True
            )
            for page in pages:
                yield from page.items
        except (ApiError, UnknownKind) as error:
            if isinstance(error, ApiError) and error.status == 401:
                raise
