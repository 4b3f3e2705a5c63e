"""The object changes between our read and our request."""

import pytest

from reconciler.cluster.errors import ApiError
from reconciler.diff.rules import Handling
from reconciler.errors import LeaseLost
from tests.support.drift import CONTAINERS, deployment, env, manifest


def config(**data):
    return manifest("v1", "ConfigMap", data=data)


def only_if_absent(live):
    if live is not None:
        raise LeaseLost("it exists")


def test_creating_takes_one_request(drift_bench):
    subject = drift_bench(config(a="1"))
    drift_bench.requests.clear()
    assert subject.apply_over(None)["data"] == {"a": "1"}
    assert drift_bench.requests == ["PATCH"]


@pytest.mark.parametrize("custom", [False, True])
def test_a_late_create_does_not_overwrite(drift_bench, custom):
    make = drift_bench.custom_kind({"x-kubernetes-preserve-unknown-fields": True}) if custom else config
    field = "spec" if custom else "data"
    subject = drift_bench.synced(make(a="newer"))
    subject.git[field]["a"] = "older"
    with pytest.raises(LeaseLost):
        subject.apply_over(None, guard=only_if_absent)
    assert subject.live[field] == {"a": "newer"}
    assert subject.apply_over(None)[field] == {"a": "older"}


@pytest.mark.parametrize("handling", [Handling(), Handling(replace=True), Handling(replace=True, force=True)])
@pytest.mark.parametrize("event", ["edited", "deleted", "recreated"])
def test_no_write_lands_on_a_state_that_the_guard_has_not_seen(drift_bench, event, handling):
    subject = drift_bench.synced(config(a="1"), handling)
    stale = subject.live
    if event == "edited":
        subject.edit({"data": {"a": "2"}})
    else:
        subject.delete()
    if event == "recreated":
        subject.sync()
    current = subject.live

    def guard(live):
        if live != stale:
            assert live == current
            raise LeaseLost("it changed")

    subject.git["data"]["a"] = "3"
    with pytest.raises(LeaseLost):
        subject.apply_over(stale, guard=guard)
    assert subject.live == current
    assert subject.apply_over(stale)["data"] == {"a": "3"}


def test_the_guard_precedes_a_takeover_too(drift_bench):
    subject = drift_bench(config(a="1"))
    live = subject.cluster.apply(subject.git, manager="argocd-controller")
    with pytest.raises(LeaseLost):
        subject.apply_over(live, guard=only_if_absent)
    assert subject.live == live
    drift_bench.requests.clear()
    subject.apply_over(live, guard=lambda live: drift_bench.requests.append("guard"))
    assert drift_bench.requests == ["guard", "PATCH", "guard", "PATCH"]


def test_losing_every_race_is_worth_a_retry(drift_bench, monkeypatch):
    monkeypatch.setattr("reconciler.live.apply.MAX_ATTEMPTS", 12)
    subject = drift_bench.synced(config(a="1"))

    def overtake(live):
        subject.edit({"data": {"b": live["metadata"]["resourceVersion"]}})

    with pytest.raises(ApiError, match="changed by someone else") as caught:
        subject.apply_over(subject.live, guard=overtake)
    assert caught.value.transient


def test_what_others_change_meanwhile_is_not_drift(drift_bench):
    git = deployment(env=env(A="1"))
    del git["spec"]["replicas"]
    web = drift_bench.synced(git)
    web.edit({"metadata": {"labels": {"old": "1"}}}, "operator")
    stale = web.live
    web.scale(7)
    web.edit({"metadata": {"labels": {"old": None, "new": "1"}}}, "operator")
    web.add(f"{CONTAINERS}/0/env/-", {"name": "B", "value": "2"}, "operator")
    assert web.compare(stale).in_sync
    web.git["spec"]["template"]["spec"]["containers"][0] |= {"env": [], "args": ["new"]}
    assert [change.path for change in web.compare(stale).changes] == [f"{CONTAINERS}/0/args", f"{CONTAINERS}/0/env/0"]


def test_an_object_that_vanishes_is_reported_gone(drift_bench):
    subject = drift_bench.synced(config(a="1"))
    stale = subject.live
    subject.delete()
    comparison = subject.compare(stale)
    assert comparison.gone and not (comparison.in_sync or comparison.changes or comparison.refused)
    subject.sync()
    assert subject.compare(stale).in_sync
