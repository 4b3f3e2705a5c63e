"""The gauges that beat reads from Redis."""

import orjson
from prometheus_client import CollectorRegistry

from reconciler.model.reports import AppSummary
from reconciler.sandbox.redis_server import RedisServer
from reconciler.store import keys
from reconciler.store.broker import Lane
from reconciler.store.fleet_metrics import FleetCollector
from reconciler.store.queueing import Trigger
from reconciler.store.store import Store


def test_ten_thousand_apps_and_a_pool_without_workers(tools, tmp_path):
    with RedisServer(tmp_path, tools) as server:
        store, registry = Store(server.url), CollectorRegistry()
        registry.register(FleetCollector(store))
        good = orjson.dumps(AppSummary(name="a", cluster="east", sync="Synced", health="Healthy").dump())
        store.redis.hset(keys.SUMMARIES, mapping={f"app-{index}": good for index in range(10_000)})
        store.redis.hset(keys.SUMMARIES, "new", orjson.dumps(AppSummary(name="new", cluster="west").dump()))
        store.presence.beat("one")
        store.redis.hset(keys.POOLS, "new", "eu")
        store.queueing.trigger(["new", "app-1", "app-2"], Trigger("test", Lane.EVENTS))

        def value(name, **labels):
            return registry.get_sample_value(f"reconciler_{name}", labels)

        assert value("apps", cluster="east", sync="Synced", health="Healthy") == 10_000
        assert value("apps", cluster="west", sync="Unknown", health="Unknown") == 1
        assert [value("queue_depth", pool=pool, lane="events") for pool in ("", "eu")] == [2, 1]
        assert value("queue_depth", pool="eu", lane="polls") == 0
        assert value("queue_oldest_seconds", pool="eu", lane="events") > 0
        assert [value("workers", pool=pool) for pool in ("", "eu")] == [1, 0]
        # What KEDA reads.
        assert store.redis.llen(Lane.EVENTS.queue("eu")) == 1
