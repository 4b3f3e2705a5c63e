"""What a watcher keeps, how soon it wakes an app, and which clusters it takes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.objects import ObjectKey
from reconciler.model.tracking import Tracking
from reconciler.store.watches import Waking
from workers.watcher.index import Index
from workers.watcher.pacing import Sort, after_change, shape_of, sort_of
from workers.watcher.sharing import clusters_for
from workers.watcher.stream import key_of

ID = "apps/Deployment:shop/web"
GIT = {"manager": "gitops-reconciler", "time": "1", "fieldsV1": {"f:spec": {"f:replicas": {}}}}


def web(version=1, name="web", **metadata):
    usual = {"name": name, "namespace": "shop", "uid": "u", "generation": 1, "managedFields": [GIT]}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": usual | {"resourceVersion": version} | metadata}


@pytest.mark.parametrize(
    ("change", "sort"),
    [
        ({"managedFields": [GIT, {"manager": "controller", "subresource": "status", "time": "2"}]}, Sort.STATUS),
        ({"generation": 2}, Sort.REWRITE),
        ({"annotations": {"heartbeat": "2"}}, Sort.REWRITE),
        ({"generation": 2, "managedFields": [GIT | {"manager": "kubectl", "subresource": "scale"}]}, Sort.EDIT),
        ({"deletionTimestamp": "2"}, Sort.EDIT),
        ({"uid": "another"}, Sort.EDIT),
    ],
)
def test_changes_are_told_apart_by_metadata(change, sort):
    assert sort_of(shape_of(web()), shape_of(web(2, **change))) == sort


@given(st.sampled_from(Sort), st.lists(st.floats(0.001, 3), min_size=1, max_size=300))
def test_every_change_gets_a_wake_and_wakes_are_few(sort, gaps):
    undelayed, longest_gap = sort.value
    run, now, wakes = None, 0.0, set()
    for gap in gaps:
        run = after_change(run, sort, now := now + gap)
        assert now <= run.wake_at <= now + longest_gap
        wakes.add(run.wake_at)
    assert len(wakes) <= undelayed + now + 1


def test_a_busy_status_delays_neither_an_edit_nor_loses_its_last_change():
    index = Index(Tracking(), lambda: None)
    index.follow(ID, "shop")

    def reported(now):
        return [(report.version, report.waking) for report in index.take_reports(now)]

    for version in range(1, 21):
        index.changed("MODIFIED", web(version), 0)
        last = reported(0)
    assert last == [("20", Waking.LATER)]
    assert (reported(0.5), reported(1), reported(2)) == ([], [("20", Waking.IF_NEWER)], [])
    index.changed("MODIFIED", web(21), 1.1)
    index.changed("MODIFIED", web(22, managedFields=[GIT | {"manager": "kubectl-edit"}]), 1.2)
    assert reported(1.2) == [("22", Waking.IF_NEWER)]


def test_only_our_objects_are_kept_and_none_of_their_annotations():
    index, marked = Index(Tracking(), lambda: None), Tracking().stamped(web(annotations={"a": "hunter2"}), "shop", "")
    index.listed([marked, web(name="stranger")], {})
    assert list(index.entries()) == [ID]
    assert "hunter2" not in repr(vars(index))
    index.changed("MODIFIED", web(2), 0)
    assert index.entries() == {}


def test_a_slow_lookup_does_not_undo_what_the_watch_said_since():
    index = Index(Tracking(), lambda: None)
    index.follow(ID, "shop")
    entry = index.unknown()[ID]
    index.changed("DELETED", web(9), 0)
    index.looked_up(ID, entry, web(8), "8")
    assert [report.version for report in index.take_reports(0)] == ["-9"]


def test_names_with_colons_survive_as_ids():
    key = ObjectKey("rbac.authorization.k8s.io", "ClusterRole", "", "system:controller:web")
    assert key_of(key.id) == key


@given(st.integers(1, 6), st.lists(st.integers(-1, 5), max_size=20))
def test_watchers_settle_on_even_shares_from_any_start(count, start):
    watchers = [f"w{n}" for n in range(count)]
    holders = {f"c{n}": watchers[holder] if 0 <= holder < count else "" for n, holder in enumerate(start)}
    for watcher in watchers * 3:
        before = dict(holders)
        held = {cluster for cluster, holder in holders.items() if holder == watcher}
        holders |= dict.fromkeys(held, "") | dict.fromkeys(clusters_for(watcher, watchers, holders, held), watcher)
    shares = [list(holders.values()).count(watcher) for watcher in watchers]
    assert holders == before
    assert sum(shares) == len(holders)
    assert max(shares) - min(shares) <= 1
