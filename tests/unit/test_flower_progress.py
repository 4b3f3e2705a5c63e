"""What Flower shows for a task, in whatever order its events arrive."""

import itertools

import pytest
from flower.events import EventsState

from workers.flower.masking import masked
from workers.flower.progress import record

RECEIVED = {"type": "task-received", "name": "reconcile", "kwargs": "{'app': 'shop'}"}
RUNNING = [RECEIVED, {"type": "task-started"}, {"type": "task-progress", "result": "applying 1/2"}]


@pytest.mark.parametrize(
    ("end", "state", "result"),
    [
        ([], "STARTED", "applying 1/2"),
        ([{"type": "task-succeeded", "result": "Synced", "runtime": 1}], "SUCCESS", "Synced"),
        ([{"type": "task-failed", "exception": "Boom()"}], "FAILURE", "Boom()"),
        ([{"type": "task-revoked"}], "REVOKED", "revoked"),
    ],
)
def test_the_outcome_wins_and_progress_is_not_a_state(end, state, result):
    for order in itertools.permutations([*RUNNING, *end]):
        seen = EventsState()
        for clock, event in enumerate(order, start=1):
            record(
                seen,
                {"uuid": "1", "hostname": "w", "timestamp": clock, "local_received": clock, "clock": clock, **event},
            )
        task = seen.tasks["1"]
        assert (task.state, task.result, task.kwargs) == (state, result, RECEIVED["kwargs"]), order


def test_a_password_is_masked_wherever_a_setting_holds_it():
    settings = {"a": ["rediss://me:pw@host/0"], "b": "redis+socket:///s?password=pw&db=1", "c": {"password": "pw"}}
    assert masked(settings) == {
        "a": ["rediss://host/0"],
        "b": "redis+socket:///s?password=**&db=1",
        "c": {"password": "**"},
    }
