"""A sync is pinned to a commit, which a force-push can take from the server before another worker resumes it."""

import shutil

from tests.support.hooks import created, finished, generated, hook_job, let_pods_run, wait_for_message
from tests.support.manifests import config_map


def test_a_sync_goes_on_when_its_commit_is_rewritten_with_the_same_objects(new_stack, repo):
    stack = new_stack(env={"RECONCILER_LEASE_SECONDS": "2"}).start_roles()
    migrate = generated(hook_job("migrate", "PreSync", outcome="pending"))
    repo.commit({"app/all.yaml": [migrate, config_map("a")]})
    app = stack.add_app(repo, automated={})
    wait_for_message(app, "waiting for hook")

    stack.workers[0].kill()
    shutil.rmtree(stack.workdir / "cache")
    repo.git("commit", "--amend", "--message", "reworded")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("prune", "--expire=now")
    stack.start("worker")
    assert app.refresh().revision == repo.git("rev-parse", "HEAD")
    assert "waiting for hook" in app.operation["message"]
    let_pods_run(app, "migrate")

    assert (finished(app)["phase"], app.value("a")) == ("Succeeded", "one")
    assert len([name for name in created(app) if name.startswith("migrate")]) == 1
