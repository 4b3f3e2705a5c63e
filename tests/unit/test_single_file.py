"""Writes that are made side by side are checked and sent one at a time."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from reconciler.errors import LeaseLost
from reconciler.net.client import HttpClient
from reconciler.net.deadline import Deadline
from reconciler.net.single_file import SingleFile
from tests.support.repository_servers import WebServer


def write(server, line, meanwhile=lambda: None):
    with line.joined() as admit:
        admit()
        meanwhile()
        return HttpClient(server.url, None).send("POST", server.url, {}, b"{}", Deadline(30)).status


def test_no_write_is_checked_while_another_is_unsent_and_their_answers_still_overlap(serving):
    together, steps = threading.Barrier(4), []
    server = serving(WebServer(answer=lambda _: (together.wait(30), (200, {}, b""))[1]))
    line = SingleFile(lambda: steps.append("checked"))

    def dawdle():
        time.sleep(0.01)  # The others' chance to push in.
        steps.append("sent")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: write(server, line, dawdle), range(4))) == [200] * 4
    assert steps == ["checked", "sent"] * 4


def test_a_throttled_write_is_checked_again_and_a_refused_one_holds_up_no_other(serving):
    server = serving(WebServer(answer=lambda _: (429, {}, b"")))

    def check():
        if server.requests:
            raise LeaseLost("lost")

    line = SingleFile(check)
    for _ in range(2):
        with ThreadPoolExecutor(1) as pool, pytest.raises(LeaseLost):
            pool.submit(write, server, line).result(30)
    assert len(server.requests) == 1
