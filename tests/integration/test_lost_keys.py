"""Whichever key Redis loses, beat puts it back or has its apps reconciled."""

import pytest

from beat_schedule.mending import FEWEST_PER_STEP, Mender
from reconciler.model.clusters import BUILT_IN, Registration
from reconciler.model.reports import AppSummary
from reconciler.model.set_reports import SetReport
from reconciler.store import keys
from reconciler.store.admission import ClusterSlots
from reconciler.store.breaker import Breakers
from reconciler.store.broker import Lane
from reconciler.store.directory import SecretDirectory, SecretEntry
from reconciler.store.leases import Leases, Outcome, Wake
from reconciler.store.pools import Pools
from reconciler.store.queueing import Trigger
from reconciler.store.schedule import Sighting
from reconciler.store.sets import SetReports
from reconciler.store.watches import AppIndex

DOWN = Registration(secret="down", version="1", name="down", server="https://down.invalid")
POOLS = dict.fromkeys(("idle", "asleep", "running", "parked", "refused", "queued", "set:shops"), "") | {"far": "edge"}


def observe(store, apps):
    same = {"version": "1", "intent": "aa", "demands": "", "listed": True, "first_poll": 600, "first_reason": "new"}
    store.schedule.observe(
        Sighting(app=app, trigger=Trigger("edited"), summary=AppSummary(name=app), **same) for app in apps
    )


@pytest.fixture
def mender(store):
    """Of a fleet with an app in each state, and no message on its way."""
    leases, slots = Leases(store.queueing, 600), ClusterSlots(store.redis, store.queueing)
    observe(store, POOLS)
    Pools(store.redis, store.queueing).assign(POOLS)
    Breakers(store.redis).trip(DOWN, "no route", 600)
    SetReports(store.redis).put(SetReport(name="shops"))
    work = {app: leases.begin(app) for app in POOLS if app != "queued"}
    asked = {"running": BUILT_IN, "parked": BUILT_IN, "refused": DOWN}
    answers = [slots.admit(work[app], cluster, cap=1, worker_pool="").kind for app, cluster in asked.items()]
    assert answers == ["admitted", "parked", "open"]
    store.followers.update("idle", {"host/shop": ["HEAD"]})
    AppIndex(store, work["idle"], "c").follow({"/ConfigMap:shop/a": "1"}, ())
    for app in work.keys() - {"running"}:
        leases.finish(work[app], Outcome(text="", wake=Wake(600, "a hook") if app == "asleep" else None))
    leases.abandon(work["running"])
    return Mender(store, lambda: list(POOLS), lambda names: {name: POOLS[name] for name in names})


def woken(store, mender):
    """The apps that two steps put on a queue, and whether they ask for a new list."""
    store.redis.delete(*(lane.queue() for lane in Lane))
    before = {app: store.redis.zscore(keys.waiting(Lane.EVENTS.queue()), app) for app in POOLS}
    first, second = mender.step(), mender.step()
    assert not first
    queued = [pair for lane in Lane for pair in store.redis.zrange(keys.waiting(lane.queue()), 0, -1, withscores=True)]
    apps = {app for app, at in queued if before[app] != at}
    assert sum(store.redis.llen(lane.queue()) for lane in Lane) == len(apps)
    return apps, second


@pytest.mark.parametrize(
    ("lost", "apps", "must_list"),
    [
        ("nothing", "", False),
        ("due", "", True),
        ("seen", "", True),
        ("summaries", "", True),
        ("timers", "asleep", False),
        ("lock:running leases", "running", False),
        ("app:idle", "idle", False),
        ("app:parked", "parked", False),
        ("queues", "queued", False),
        ("waiting:reconciler.events", "queued", False),
        (f"parked:{BUILT_IN.id}", "parked", False),
        ("crowded", "parked", False),
        (f"refused:{DOWN.id}", "refused", False),
        ("breakers", "refused", False),
        ("watch:idle", "idle", False),
        ("sets", "set:shops", False),
    ],
)
def test_whoever_depended_on_a_lost_key_is_woken_once(store, mender, lost, apps, must_list):
    names = [keys.PREFIX + name for name in lost.split()]
    assert store.redis.delete(*names) == (0 if lost == "nothing" else len(names))
    assert woken(store, mender) == (set(apps.split()), must_list)


def test_indexes_are_put_back_with_no_reconcile(store, mender):
    store.redis.delete(keys.POOLS, keys.followers("host/shop"), f"{keys.PREFIX}watch-apps:c")

    assert woken(store, mender) == (set(), False)
    assert (store.queueing.pool_of("far"), store.followers.of("host/shop")) == ("edge", {"idle": ["HEAD"]})
    assert store.redis.smembers(f"{keys.PREFIX}watch-apps:c") == {"idle"}


@pytest.mark.parametrize("entries", [{}, {"edge": SecretEntry(version="1")}])
def test_secrets_are_read_again_only_if_their_entries_were_lost(store, entries):
    directory = SecretDirectory(store.redis)
    directory.write(entries, directory.claim())
    store.redis.delete(f"{keys.PREFIX}secrets")

    Mender(store, list, lambda _: {}).step()

    assert bool(directory.claim()) == bool(entries)


def test_every_app_of_a_large_fleet_has_its_turn(store):
    apps = [f"app-{index}" for index in range(FEWEST_PER_STEP + 1)]
    observe(store, apps)
    store.redis.zrem(keys.DUE, apps[-1])
    mender = Mender(store, lambda: apps, lambda names: dict.fromkeys(names, ""))

    assert [mender.step() for _ in range(3)] == [False, False, True]
