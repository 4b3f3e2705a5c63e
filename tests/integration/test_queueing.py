"""The queueing rules."""

import base64
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from reconciler.errors import LeaseLost
from reconciler.model.requests import Request
from reconciler.store import keys
from reconciler.store.broker import Lane
from reconciler.store.leases import Leases, Outcome
from reconciler.store.queueing import LONGEST_DEFERRAL_SECONDS, LULL_SECONDS, Trigger
from reconciler.store.schedule import Sighting
from tests.support.fixtures.store import ON_SERVERS
from workers.lane_cycle import LaneCycle

# What threads make of fakeredis says nothing about Redis.
racing = pytest.mark.parametrize("store", ON_SERVERS, indirect=True)


def depths(store):
    return [store.redis.llen(lane.queue()) for lane in Lane]


def seen(app, version=1, intent="aa", demands="", listed=False):
    fields = {"app": app, "version": str(version), "intent": intent, "demands": demands, "listed": listed}
    return Sighting(**fields, first_poll=0, trigger=Trigger("edited"), first_reason="new")


@racing
def test_an_app_is_queued_at_most_once(store):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: store.queueing.trigger(["a"], Trigger("event")), range(50)))
    assert depths(store) == [0, 1, 0]


def test_a_request_overtakes_the_apps_poll_which_then_does_nothing(store):
    leases = Leases(store.queueing, 60)
    store.queueing.trigger(["a"], Trigger("poll", Lane.POLLS))
    store.queueing.trigger(["a"], Trigger("asked", Lane.REQUESTS))
    assert depths(store) == [1, 0, 1]

    work = leases.begin("a")
    leases.finish(work, Outcome(text=""))

    assert (work.reason, leases.begin("a")) == ("asked", "idle")


def test_a_heal_overtakes_a_refresh_of_the_whole_fleet(store):
    store.queueing.submit((f"app-{index}", Request(id=str(index), action="refresh")) for index in range(100))
    store.queueing.trigger(["app-99"], Trigger("event"))
    assert depths(store) == [0, 1, 100]


def test_triggers_during_a_reconcile_cause_exactly_one_more(store):
    leases = Leases(store.queueing, 60)
    work = leases.begin("a", direct_reason="first")
    for _ in range(5):
        store.queueing.trigger(["a"], Trigger("event"))
    assert (depths(store), leases.begin("a")) == ([0, 0, 0], "busy")

    leases.finish(work, Outcome(text=""))

    assert depths(store) == [0, 1, 0]


def test_only_its_owner_releases_a_lock(store):
    leases = Leases(store.queueing, 60)
    first = leases.begin("a", direct_reason="first")
    store.redis.delete(keys.lock("a"))
    second = leases.begin("a", direct_reason="second")

    with pytest.raises(LeaseLost):
        leases.check(first)
    leases.finish(first, Outcome(text="", memo="stale"))

    assert (store.redis.get(keys.lock("a")), store.redis.get(keys.memo("a"))) == (second.token, None)


def test_a_lost_message_is_sent_again_and_a_waiting_one_is_not(store):
    queue = Lane.EVENTS.queue()
    store.queueing.trigger(["a"], Trigger("event"))
    store.redis.zincrby(keys.waiting(queue), -600, "a")
    assert store.queueing.recover() == 0

    store.redis.delete(queue)

    assert (store.queueing.recover(), depths(store)) == (1, [0, 1, 0])


def take(store, lane):
    """The arguments of the queue's next message."""
    return orjson.loads(base64.b64decode(orjson.loads(store.redis.rpop(lane.queue()))["body"]))[1]


@pytest.mark.parametrize("called", ["by its old poll", "directly"])
def test_an_app_taken_out_of_turn_does_not_make_a_long_queue_look_lost(store, called):
    store.queueing.trigger(["late"], Trigger("poll", Lane.POLLS))
    store.queueing.trigger(["early"], Trigger("event"))
    store.redis.zincrby(keys.waiting(Lane.EVENTS.queue()), -600, "early")
    store.queueing.trigger(["late"], Trigger("event"))

    how = {"direct_reason": "called"} if called == "directly" else {"queued_at": take(store, Lane.POLLS)["queued_at"]}
    assert Leases(store.queueing, 60).begin("late", **how).app == "late"

    assert store.queueing.recover() == 0


def test_a_message_is_lost_once_its_queue_has_served_a_later_one(store):
    store.queueing.trigger(["lost", "served", "waiting"], Trigger("event"))
    store.redis.zincrby(keys.waiting(Lane.EVENTS.queue()), -600, "lost")
    assert take(store, Lane.EVENTS)["app"] == "lost"

    Leases(store.queueing, 60).begin("served", queued_at=take(store, Lane.EVENTS)["queued_at"])

    assert store.queueing.recover() == 1
    assert [take(store, Lane.EVENTS)["app"] for _ in range(2)] == ["waiting", "lost"]


@racing
def test_racing_beats_poll_each_app_once_with_fresh_jitter_and_no_countdown(store):
    apps = [f"app-{index}" for index in range(600)]
    store.redis.zadd(keys.DUE, dict.fromkeys(apps, 0))
    before = store.redis.time()[0]

    with ThreadPoolExecutor(4) as pool:
        sent = sum(pool.map(lambda _: store.schedule.poll(120, 60, 15), range(4)))

    assert sent == depths(store)[Lane.POLLS] == 600
    due = [score for _, score in store.redis.zrange(keys.DUE, 0, -1, withscores=True)]
    assert before + 120 <= due[0] and due[-1] <= store.redis.time()[0] + 181
    assert len(set(due)) > 590 and due[-1] - due[0] > 50
    assert {orjson.loads(text)["headers"]["eta"] for text in store.redis.lrange(Lane.POLLS.queue(), 0, -1)} == {None}


def test_due_apps_wait_for_company_but_never_beyond_their_jitter(store):
    now = store.redis.time()[0]
    store.redis.zadd(keys.DUE, {"just-due": now})
    assert store.schedule.poll(120, 60, 15) == 0

    store.redis.zadd(keys.DUE, {f"app-{index}": now - index / 5 for index in range(30)})
    assert store.schedule.poll(120, 60, 15) == 31
    assert store.redis.zcount(keys.DUE, now + 120, store.redis.time()[0] + 176) == 31

    store.redis.zadd(keys.DUE, {"punctual": now})
    assert store.schedule.poll(120, 0, 15) == 1


def test_a_poll_waits_until_a_fleets_refresh_has_checked_the_app(store):
    apps, redis = [f"app-{index}" for index in range(60)], store.redis
    redis.hset(f"{keys.PREFIX}resting", mapping=dict.fromkeys(apps, "{}"))
    store.queueing.submit((app, Request(id="all", action="refresh")) for app in apps)
    noted_at = redis.hget(f"{keys.PREFIX}app:app-0", "noted_at")
    redis.zadd(keys.DUE, {"app-0": 0})

    store.schedule.poll(120, 60, 15)

    assert redis.hget(f"{keys.PREFIX}app:app-0", "noted_at") == noted_at
    assert redis.zscore(keys.DUE, "app-0") <= redis.time()[0] + 6


def test_a_batch_at_rest_is_given_up_when_it_is_overtaken_and_not_for_waiting_long(store):
    store.redis.hset(f"{keys.PREFIX}resting", "calm", "{}")
    store.queueing.trigger(["calm", "busy", "last"], Trigger("poll", Lane.POLLS, ref_age=0))
    store.redis.zincrby(keys.waiting(f"resting.{Lane.POLLS.queue()}"), -600, "calm")
    assert store.queueing.recover() == 0

    take(store, Lane.POLLS)
    Leases(store.queueing, 60).begin("busy", queued_at=take(store, Lane.POLLS)["queued_at"])

    assert store.queueing.recover() == 1
    assert [take(store, Lane.POLLS)["app"] for _ in range(2)] == ["last", "calm"]


def test_an_edit_is_enqueued_once_however_far_a_second_beat_lags(store):
    leases, edits = Leases(store.queueing, 60), [seen("a", 1, "aa"), seen("a", 2, "bb"), seen("a", 3, "bb", "cc")]
    for edit in edits:
        assert store.schedule.observe([edit]) == 1
        leases.finish(leases.begin("a"), Outcome(text=""))

    assert store.schedule.observe(edits) == 0
    assert store.schedule.observe([seen("a", 4, "bb")]) == 0  # The worker has cleared what was demanded.


def test_requests_go_first_and_polls_never_starve():
    cycle, taken = LaneCycle(), []
    cycle.update([lane.queue() for lane in reversed(Lane)])
    for _ in range(80):
        taken.append(cycle.consume(3)[0])
        cycle.rotate(taken[-1])
    assert [taken.count(lane.queue()) for lane in Lane] == [60, 10, 10]


def test_deferred_apps_wait_for_a_lull_but_not_for_ever(store):
    leases = Leases(store.queueing, 60)
    store.queueing.trigger(["urgent"], Trigger("event"))
    store.queueing.defer(["lately"], ref_age=0, head_start=LULL_SECONDS + 1)
    store.queueing.defer(["overdue"], ref_age=0, head_start=LONGEST_DEFERRAL_SECONDS)
    store.queueing.recover()
    assert store.redis.zrange(keys.waiting(Lane.POLLS.queue()), 0, -1) == ["overdue"]

    leases.begin("urgent")
    store.queueing.recover()
    assert depths(store)[Lane.POLLS] == 2 and leases.begin("lately").reason == "new commit"


def test_whatever_reconciles_a_deferred_app_looks_for_the_commit_in_its_stead(store):
    store.queueing.defer(["a"], ref_age=0, head_start=LONGEST_DEFERRAL_SECONDS)
    store.queueing.trigger(["a"], Trigger("a hand edit"))
    leases = Leases(store.queueing, 60)
    leases.finish(work := leases.begin("a"), Outcome(text=""))
    store.queueing.recover()

    assert work.asked_at > 0 and depths(store)[Lane.POLLS] == 0
