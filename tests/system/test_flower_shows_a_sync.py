"""A real sync, as an operator sees it in Flower."""

import pytest

from reconciler.sandbox.ports import free_port, is_listening
from tests.support.manifests import config_map

pytestmark = pytest.mark.system


def test_flower_shows_the_app_the_reason_live_progress_and_the_outcome(new_stack, repo, page, tmp_path):
    stack, port = new_stack().start_roles(), free_port()
    stack.start("flower", f"--port={port}").wait_ready(lambda: is_listening(port))
    repo.commit({"app/all.yaml": [config_map(f"c{index}") for index in range(1500)]})
    app = stack.add_app(repo, name="guestbook")
    page.goto(f"http://127.0.0.1:{port}/tasks")

    stack.client.sync(app.name)

    row = page.locator("tr", has_text="sync requested by tester")
    row.get_by_text("guestbook: applying").wait_for(timeout=120_000)
    page.screenshot(path=tmp_path / "flower.png")
    row.get_by_text("guestbook: Synced (Healthy) - sync Succeeded: 1500 created").wait_for(timeout=120_000)
