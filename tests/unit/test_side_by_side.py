"""One task's calls overlap where that is allowed, and otherwise behave as a plain loop does."""

import threading
import time
from contextvars import ContextVar
from itertools import count, pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler import fan_out
from reconciler.engine.breakers import circuit_breaker
from reconciler.fan_out import side_by_side, widened
from reconciler.model.clusters import BUILT_IN
from reconciler.model.objects import ObjectKey
from reconciler.policy.desired import DesiredObject
from reconciler.policy.plan import independent_runs


@pytest.fixture(autouse=True)
def every_call_waits(monkeypatch):
    monkeypatch.setattr(fan_out, "_waited", count().__next__)


def test_calls_overlap_and_keep_their_order_and_context():
    together, place, shown = threading.Barrier(3), ContextVar("place"), set()
    place.set("here")

    def work(number):
        if number:
            together.wait(30)
        return number, place.get()

    with widened(lambda: 3):
        results = side_by_side(work, range(7), lambda _: shown.add(threading.get_ident()))
    assert results == [(number, "here") for number in range(7)] and shown == {threading.get_ident()}


def test_outside_a_task_they_go_one_at_a_time():
    assert set(side_by_side(lambda _: time.sleep(0) or threading.get_ident(), range(50))) == {threading.get_ident()}


def test_a_failure_begins_no_more_and_waits_for_those_under_way():
    together, ended = threading.Barrier(3), []

    def work(number):
        if number:
            together.wait(30)
        ended.append(number)
        if number:
            raise ValueError(number)

    with widened(lambda: 3), pytest.raises(ValueError, match="1"):
        side_by_side(work, range(100))
    assert sorted(ended) == [0, 1, 2, 3]


def test_a_task_that_is_stalled_in_many_calls_counts_once():
    breaker = circuit_breaker.CircuitBreaker(BUILT_IN, SimpleNamespace(variant=lambda observer: observer), trip=None)
    stalled = []
    together = threading.Barrier(4, lambda: stalled.append(breaker.stalled_threads(time.monotonic() + 60)))

    def work(number):
        with breaker.api("GET", "/slow"):
            if number:
                together.wait(30)

    with breaker.running_task(), widened(lambda: 4):
        side_by_side(work, range(5))
    assert stalled == [{threading.get_ident()}]


KINDS = [("", "ConfigMap"), ("", "Secret"), ("", "Service"), ("argoproj.io", "Application"), ("example.com", "Secret")]


@given(st.lists(st.tuples(st.sampled_from(KINDS), st.booleans())))
def test_only_neighbours_of_one_kind_that_share_nothing_are_written_together(rows):
    sibling = DesiredObject(key=ObjectKey("", "Secret", "shop", "password"), manifest={})
    objects = [
        DesiredObject(key=ObjectKey(*kind, "shop", str(index)), manifest={}, siblings=(sibling,) * shares)
        for index, (kind, shares) in enumerate(rows)
    ]
    runs = independent_runs(objects)

    def may_join(one, other):
        is_plain = one.key.kind in ("ConfigMap", "Secret") and not (one.siblings or other.siblings)
        return is_plain and one.key.group_kind == other.key.group_kind

    assert [each for run in runs for each in run] == objects
    assert all(may_join(run[0], each) for run in runs for each in run[1:])
    assert not any(may_join(before[-1], after[0]) for before, after in pairwise(runs))
