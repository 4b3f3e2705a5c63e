"""The live index: which objects each app has, and what the watchers know of them.

    watch:APP              hash: its `cluster`, a count of reconciles begun since it was written (`unrecorded`), and
                           object id -> "SEEN LIVE", the versions that the last reconcile and the watch saw
    watch-pending:APP      set: objects reported while the app was locked, settled as the lock is released
    watch-apps:CLUSTER     set: the apps that have objects there
    watch-news:CLUSTER     sorted set: apps whose list of objects the watcher has yet to read
    watch-lease:CLUSTER    hash: who watches it, and for how long each kind may be trusted
    watch-deadlines        sorted set: cluster -> when its apps are woken, unless a watcher is heard from
    watch-lost             set: apps still to be woken for that reason
    watchers:POOL          sorted set: watcher -> end of its heartbeat

A version of "-" is an absent object. The watch adds the version at which it was absent: "-1234".
"""

import uuid
from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

import orjson

from reconciler.errors import LeaseLost
from reconciler.model.objects import digest
from reconciler.store.broker import messages_in, publish
from reconciler.store.keys import PREFIX
from reconciler.store.leases import Triggers
from reconciler.store.queueing import BATCH
from reconciler.store.store import Store

ABSENT = "-"
UNREAD = ""


class Waking(StrEnum):
    """When a reported version of an object is to queue its app."""

    IF_NEWER = "if newer"
    # After a list, since a cluster restored from a backup has gone back to older versions.
    IF_DIFFERENT = "if different"
    LATER = "later"


class VersionReport(NamedTuple):
    """A watcher's word that one of an app's objects is now at this version."""

    app: str
    object_id: str
    version: str
    waking: Waking


def cluster_id(name: str, server: str) -> str:
    return digest([name, server])[:12]


class AppIndex:
    """One reconcile's part of the index."""

    def __init__(self, store: Store, triggers: Triggers, cluster: str) -> None:
        self._script = store.queueing.script
        self._triggers = triggers
        self._cluster = cluster

    def confirmed(self) -> Mapping[str, str]:
        """As of when the lock was taken. A later change that the reconcile does not see calls for another."""
        return self._triggers.confirmed if self._triggers.watched_on == self._cluster else {}

    def follow(self, versions: Mapping[str, str], skipped: Collection[str]) -> bool:
        """`skipped` were taken on the watch's word: if it has since failed, the app is reconciled again."""
        objects = orjson.dumps(versions), orjson.dumps(list(skipped))
        return bool(
            self._script("watch_follow")(args=(self._triggers.app, self._triggers.token, self._cluster, *objects))
        )


class ClusterLease:
    """A watcher's hold on one cluster. For one thread."""

    def __init__(self, store: Store, cluster: str, seconds: float) -> None:
        self._store = store
        self._cluster = cluster
        self._seconds = seconds
        self._token = uuid.uuid4().hex
        self._turn = 0
        self._heard = "0"

    def claim(self, watcher: str) -> bool:
        return bool(
            self._store.queueing.script("watch_claim")(args=(self._cluster, watcher, self._token, self._seconds))
        )

    def release(self) -> None:
        self._store.queueing.script("watch_release")(args=(self._cluster, self._token, self._seconds / 3))

    def apps(self) -> list[str]:
        return list(self._store.redis.smembers(f"{PREFIX}watch-apps:{self._cluster}"))

    def objects_of(self, apps: Sequence[str]) -> dict[str, list[str]]:
        pipeline = self._store.redis.pipeline(transaction=False)
        for app in apps:
            pipeline.hgetall(f"{PREFIX}watch:{app}")
        return {
            app: [field for field in fields if "/" in field] if fields.get("cluster") == self._cluster else []
            for app, fields in zip(apps, pipeline.execute(), strict=True)
        }

    def report(self, reports: Sequence[VersionReport] = (), trust: Mapping[str, float] | None = None) -> None:
        """Renews the lease too. `trust` replaces the seconds for which each kind may be trusted."""
        self._exchange(reports, trust)

    def report_and_listen(self, reports: Sequence[VersionReport], trust: Mapping[str, float]) -> list[str]:
        """As `report`. Returns apps whose list of objects has changed since they were last returned."""
        news = self._exchange(reports, trust)
        self._heard = news[-1] if news else self._heard
        return news[::2]

    def _exchange(self, reports: Sequence[VersionReport], trust: Mapping[str, float] | None) -> list[str]:
        self._turn += 1
        told = orjson.dumps(list(map(tuple, reports))), "" if trust is None else orjson.dumps(trust)
        reply = self._store.queueing.script("watch_report")(
            args=(self._cluster, self._token, self._turn, self._seconds, *told, self._heard, BATCH)
        )
        if reply is None:
            raise LeaseLost("the lease has ended, or Redis has lost data")
        publish(self._store.queueing.celery, messages_in(reply[0]))
        return list(reply[1])


class Watchers:
    """The watchers of one pool."""

    def __init__(self, store: Store, pool: str) -> None:
        self._redis = store.redis
        self._key = f"{PREFIX}watchers:{pool}"

    def beat(self, watcher: str, seconds: float) -> list[str]:
        """All that are alive, sorted."""
        whole, micros = self._redis.time()
        now = whole + micros / 1e6
        pipeline = self._redis.pipeline(transaction=False).zadd(self._key, {watcher: now + seconds})
        return sorted(pipeline.zremrangebyscore(self._key, "-inf", now).zrange(self._key, 0, -1).execute()[-1])

    def count(self) -> int:
        return int(self._redis.zcount(self._key, self._redis.time()[0], "+inf"))

    def leave(self, watcher: str) -> None:
        self._redis.zrem(self._key, watcher)

    def holders(self, clusters: Sequence[str]) -> dict[str, str]:
        """Of the clusters that some app uses, the watcher of each, or ""."""
        pipeline = self._redis.pipeline(transaction=False)
        for cluster in clusters:
            pipeline.exists(f"{PREFIX}watch-apps:{cluster}").hget(f"{PREFIX}watch-lease:{cluster}", "watcher")
        replies = pipeline.execute()
        rows = zip(clusters, replies[::2], replies[1::2], strict=True)
        return {cluster: holder or "" for cluster, in_use, holder in rows if in_use}
