"""Who gets a cluster's slots."""

import pytest

from reconciler.model.clusters import BUILT_IN
from reconciler.store.admission import ClusterSlots
from reconciler.store.leases import Leases, Outcome


class Cluster:
    """Of one slot."""

    def __init__(self, store):
        self.admission = ClusterSlots(store.redis, store.queueing)
        self._leases = Leases(store.queueing, 60)
        self._work = {}

    def ask(self, app):
        self._work[app] = self._leases.begin(app, direct_reason="test")
        return self.admission.admit(self._work[app], BUILT_IN, cap=1, worker_pool="").kind

    def finish(self, app):
        self._leases.finish(self._work[app], Outcome(text=""))

    @property
    def parked(self):
        return self.admission.parked_apps(BUILT_IN.id)


@pytest.fixture
def one_slot(store):
    cluster = Cluster(store)
    assert [cluster.ask(app) for app in ("running", "woken", "behind")] == ["admitted", "parked", "parked"]
    cluster.finish("running")
    assert cluster.parked == ["behind"]
    return cluster


def test_a_slot_is_not_left_idle_for_an_app_at_the_end_of_a_long_queue(one_slot):
    assert one_slot.ask("head-of-the-queue") == "admitted"


def test_an_app_that_was_woken_in_vain_is_next(one_slot):
    one_slot.ask("head-of-the-queue")

    assert (one_slot.ask("woken"), one_slot.parked) == ("parked", ["woken", "behind"])
    one_slot.finish("head-of-the-queue")
    assert (one_slot.parked, one_slot.ask("woken")) == (["behind"], "admitted")
