"""A listing that answers for many new apps is never older than the task that uses it."""

import time

from reconciler.live.absences import Absences
from reconciler.model.objects import ObjectKey
from tests.support.manifests import config_map


def test_a_listing_answers_only_for_tasks_asked_before_it(cluster, namespace):
    keys = [ObjectKey("", "ConfigMap", namespace, f"c{index}") for index in range(9)]
    cluster.create(config_map("c0", namespace=namespace))
    absences, asked_at = Absences(), time.time()

    assert absences.among(cluster, keys[:2], asked_at) == []  # Too few to be worth a list.
    assert absences.among(cluster, keys, asked_at) == keys[1:]
    assert absences.among(cluster, keys[:2], asked_at) == [keys[1]]

    cluster.create(config_map("c1", namespace=namespace))
    assert absences.among(cluster, keys[:2], time.time()) == []
    assert absences.among(cluster, keys, time.time()) == keys[2:]
