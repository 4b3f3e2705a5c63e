"""Retrying, ending and undoing syncs."""

import json

import pytest

from reconciler.model.requests import Request
from tests.support.admission import holding
from tests.support.events import last_trigger
from tests.support.hooks import finished, let_pods_run, wait_for_message
from tests.support.manifests import config_map, hook, job, pod, sync_options, wave
from tests.support.waiting import wait_until

QUICK = {"duration": "1s", "factor": 1}
STUCK = [job("slow", outcome="pending", annotations=wave(0)), config_map("after", annotations=wave(1))]


def is_waiting(app, text="waiting for"):
    return wait_until(lambda: text in app.operation.get("message", ""), what=f"a sync {text}")


def test_a_failed_hook_is_retried_up_to_the_limit_and_then_left(stack, repo):
    repo.commit({"app/all.yaml": [job("migrate", "fail:1", annotations=hook("PreSync")), config_map("a")]})
    app = stack.add_app(repo, automated={"selfHeal": True}, syncPolicy={"retry": {"limit": 1, "backoff": QUICK}})

    wait_until(lambda: app.operation.get("phase") == "Failed")
    app.refresh()

    assert (app.operation["phase"], app.operation["retryCount"], app.value("a")) == ("Failed", 1, None)
    assert "migrate" in app.conditions("SyncError")
    deletions = [entry for entry in app.writes() if entry == ("delete", "jobs", "migrate")]
    assert len(deletions) == 1  # The first attempt's, to make way for the second.

    repo.commit({"app/all.yaml": [job("migrate", annotations=hook("PreSync")), config_map("a")]})
    app.refresh()
    app.wait()


@pytest.mark.parametrize("names_its_revision", [False, True])
def test_a_retry_takes_the_newest_commit_only_if_none_was_named(stack, repo, names_its_revision):
    migration = job("migrate", outcome="pending", annotations=hook("PreSync"))
    first = repo.commit({"app/hook.yaml": migration, "app/a.yaml": config_map("a", "first")})
    app = stack.add_app(repo)
    sync = {"revision": first} if names_its_revision else {}
    app.patch({"operation": {"sync": sync, "retry": {"limit": 1, "refresh": True, "backoff": QUICK}}})
    is_waiting(app)
    second = repo.commit({"app/a.yaml": config_map("a", "second")})
    app.refresh()

    let_pods_run(app, "migrate", "fail")
    wait_until(lambda: app.operation.get("retryCount"))
    let_pods_run(app, "migrate")

    deployed = finished(app)["syncResult"]["revision"], app.value("a")
    assert deployed == ((first, "first") if names_its_revision else (second, "second"))


def test_a_terminate_that_is_delivered_again_spares_the_next_sync(stack, repo):
    repo.commit({"app/all.yaml": STUCK})
    app = stack.add_app(repo)
    terminate = [(app.name, Request(id="sent-twice", action="terminate"))]
    first = stack.client.sync(app.name)
    is_waiting(app)
    stack.store.queueing.submit(terminate)
    assert first.wait(60).phase == "Failed"
    second = stack.client.sync(app.name)
    is_waiting(app)

    stack.store.queueing.submit(terminate)
    app.refresh()

    let_pods_run(app, "slow")
    assert second.wait(60).phase == "Succeeded"


@pytest.mark.usefixtures("transport")
def test_terminate_deletes_the_running_hook_and_is_not_undone(stack, repo):
    repo.commit({"app/all.yaml": [job("migrate", outcome="pending", annotations=hook("PreSync")), config_map("a")]})
    app = stack.add_app(repo, automated={})
    is_waiting(app)

    done = stack.cli("app", "terminate", app.name)

    assert (done.returncode, "terminated on request" in done.stdout) == (0, True), done.stderr
    wait_until(lambda: app.live("Job", "migrate") is None)
    app.refresh()
    assert (app.operation["phase"], app.value("a")) == ("Failed", None)


def test_a_sync_is_terminated_by_writing_its_phase(stack, repo):
    repo.commit({"app/all.yaml": STUCK})
    app = stack.add_app(repo)
    pending = stack.client.sync(app.name)
    is_waiting(app)

    app.patch({"status": {"operationState": {"phase": "Terminating"}}})

    assert (pending.wait(60).phase, app.value("after")) == ("Failed", None)


@pytest.mark.parametrize("way", ["request", "phase"])
@pytest.mark.parametrize("doing", ["applying", "pruning"])
def test_a_sync_that_never_waits_is_terminated_between_two_writes(
    stack, repo, serving, repository_authority, way, doing
):
    maps = [config_map(name, annotations=wave(number * (doing == "applying"))) for number, name in enumerate("abcde")]
    repo.commit({"app/all.yaml": maps, "app/z.yaml": config_map("z", annotations=wave(-1))})
    app = stack.add_app(repo)
    if doing == "pruning":
        assert app.sync().ok
    repo.commit({"app/hook.yaml": job("announce", annotations=hook("PostSync"))})
    if doing == "pruning":
        repo.commit({"app/all.yaml": None})

    with holding(stack.cluster, app.namespace, "c", serving, repository_authority) as is_held:
        pending = stack.client.sync(app.name, prune=True)
        wait_until(is_held)
        before = last_trigger(stack, app)
        if way == "request":
            stack.client.terminate(app.name)
        else:
            app.patch({"status": {"operationState": {"phase": "Terminating"}}})
        wait_until(lambda: last_trigger(stack, app) != before)

    assert (pending.wait(60).phase, app.operation["message"][:21]) == ("Failed", "terminated on request")
    assert app.live("Job", "announce") is None and [app.value("a"), app.value("e")].count(None) == 1
    assert "c" in {each["name"] for each in app.operation["syncResult"]["resources"]}


def test_a_newer_commit_replaces_a_waiting_automatic_sync_and_a_request_waits_its_turn(stack, repo):
    repo.commit({"app/all.yaml": STUCK})
    app = stack.add_app(repo, automated={"prune": True})
    is_waiting(app)
    queued = stack.client.sync(app.name, prune=True)
    app.refresh()
    assert app.operation["operation"]["initiatedBy"] == {"automated": True}

    fix = repo.commit({"app/all.yaml": config_map("after", "fixed")})
    app.refresh()

    assert (queued.wait(60).revision, app.value("after")) == (fix, "fixed")
    assert [entry["revision"] for entry in app.wait()["history"]] == [fix]


def test_drift_heals_while_a_sync_waits(stack, repo):
    repo.commit({"app/a.yaml": config_map("a")})
    app = stack.add_app(repo, automated={"selfHeal": True})
    app.wait()
    repo.commit({"app/stuck.yaml": STUCK})
    app.refresh()
    is_waiting(app)

    app.edit("ConfigMap", "a", {"data": {"value": "by hand"}})
    app.refresh()

    assert (app.value("a"), app.value("after"), app.operation["phase"]) == ("one", None, "Running")
    stack.client.terminate(app.name).wait(60)


@pytest.mark.parametrize("ending", ["commit", "resume"])
def test_a_rollback_holds_with_auto_sync_on(stack, repo, ending):
    first = repo.commit({"app/a.yaml": config_map("a", "good"), "app/old.yaml": config_map("old")})
    app = stack.add_app(repo, automated={"selfHeal": True, "prune": True})
    app.wait()
    second = repo.commit({"app/a.yaml": config_map("a", "bad"), "app/old.yaml": None})
    app.refresh()
    app.wait()
    history = json.loads(stack.cli("app", "history", app.name, "-o", "json").stdout)
    assert [(entry["id"], entry["revision"]) for entry in history] == [(0, first), (1, second)]

    done = stack.cli("app", "rollback", app.name, *(["0"] if ending == "commit" else []))
    assert done.returncode == 0, done.stderr
    repo.commit({"elsewhere.txt": "no concern of this app"})
    app.edit("ConfigMap", "a", {"data": {"value": "bad"}})
    assert f"rolled it back to {first[:12]}" in app.refresh().message
    assert (app.value("a"), app.value("old")) == ("good", "one")

    if ending == "commit":
        repo.commit({"app/a.yaml": config_map("a", "fixed")})
        app.refresh()
    else:
        assert stack.cli("app", "resume", app.name).returncode == 0
    app.wait()
    assert (app.value("a"), app.value("old")) == ("fixed" if ending == "commit" else "bad", None)


def test_history_is_bounded_and_an_unknown_entry_is_refused(stack, repo):
    repo.commit({"app/a.yaml": config_map("a")})
    app = stack.add_app(repo, revisionHistoryLimit=2)
    for _ in range(3):
        app.sync()
    app.sync(dry_run=True)
    assert [(entry["id"], entry["initiatedBy"]) for entry in app.status["history"]] == [
        (number, {"username": "tester"}) for number in (1, 2)
    ]
    done = stack.cli("app", "rollback", app.name, "0")
    assert (done.returncode, "it has: 1, 2" in done.stderr) == (2, True)


@pytest.mark.usefixtures("transport")
def test_a_sync_is_refused_if_the_app_has_moved_on_since_its_diff(stack, repo):
    shown = repo.commit({"app/a.yaml": config_map("a")})
    app = stack.add_app(repo)
    repo.commit({"app/a.yaml": config_map("a", "unseen")})
    assert "moved on" in app.sync(expect_revision=shown).message
    assert (app.value("a"), app.operation) == (None, {})


def test_a_queued_sync_is_judged_by_its_content_when_its_turn_comes(stack, repo):
    repo.commit({"app/all.yaml": STUCK})
    app = stack.add_app(repo)
    running, shown = stack.client.sync(app.name), stack.client.diff(app.name).content
    is_waiting(app)
    cancelled, outdated = (stack.client.sync(app.name, expect_content=shown) for _ in range(2))
    assert [each.id for each in stack.client.get(app.name).queued] == [cancelled.id, outdated.id]

    assert stack.client.terminate(app.name, syncs=[cancelled.id]).wait(60).message == "cancelled 1 queued sync"
    assert (cancelled.wait(60).phase, app.operation["phase"]) == ("NotRun", "Running")
    repo.commit({"app/unseen.yaml": config_map("unseen")})
    stack.client.terminate(app.name, syncs=[running.id]).wait(60)

    assert (outdated.wait(60).phase, app.value("unseen")) == ("NotRun", None)
    assert stack.client.get(app.name).operation.id == running.id


@pytest.mark.usefixtures("transport")
def test_approve_confirms_a_prune_that_waits_within_a_sync(stack, repo):
    repo.commit(
        {"app/a.yaml": config_map("a"), "app/b.yaml": config_map("b", annotations=sync_options("Prune=confirm"))}
    )
    app = stack.add_app(repo, automated={"prune": True})
    app.wait()
    repo.commit({"app/b.yaml": None})
    app.refresh()
    assert "ConfigMap" in app.conditions("ApprovalNeeded") and app.value("b")

    done = stack.cli("app", "approve", app.name)

    assert (done.returncode, f"{app.namespace}/b" in done.stderr) == (0, True), done.stderr
    app.wait()
    assert app.value("b") is None and not app.conditions()


def test_a_revision_that_turns_degraded_is_rolled_back_and_not_tried_again(stack, repo):
    good = repo.commit({"app/all.yaml": [config_map("a", "good"), pod("v1", "web:1")]})
    app = stack.add_app(repo, automated={"prune": True, "selfHeal": True}, options=["AutoRollback=true"])
    app.wait("Synced", "Healthy")

    bad = repo.commit({"app/all.yaml": [config_map("a", "bad"), pod("v1", "web:1"), pod("v2", "crash:2")]})
    app.refresh()

    wait_until(lambda: len(app.status["history"]) == 3 and app.live("Pod", "v2") is None)
    assert "rolled back automatically: it turned Degraded" in app.refresh().message
    assert [entry["revision"] for entry in app.status["history"]] == [good, bad, good]
    assert app.value("a") == "good" and "Held:" in stack.cli("app", "get", app.name).stdout


def test_the_deadline_ends_a_stuck_sync_and_rolls_back_where_asked(new_stack, repo):
    stack = new_stack(settings={"timeout.sync": "4s"}).start_roles()
    repo.commit({f"{path}/a.yaml": config_map("a", "good") for path in ("plain", "guarded", "single")})
    plain = stack.add_app(repo, "plain", automated={})
    guarded, single = (
        stack.add_app(repo, path, automated={"prune": True}, options=["AutoRollback=true"])
        for path in ("guarded", "single")
    )
    for app in (plain, guarded, single):
        app.wait("Synced", "Healthy")

    bad = config_map("a", "bad")
    repo.commit({"plain/a.yaml": [bad, *STUCK], "guarded/a.yaml": [bad, *STUCK], "single/a.yaml": [bad, STUCK[0]]})
    plain.refresh()

    wait_until(lambda: "the deadline of 4s passed" in plain.conditions("SyncError"))
    assert (plain.operation["phase"], plain.value("a")) == ("Failed", "bad")
    for app in (guarded, single):
        wait_until(lambda app=app: "automatically" in stack.client.get(app.name).held and app.value("a") == "good")


@pytest.mark.parametrize("rescue", ["commit", "commit-with-a-typo", "prune-off"])
def test_a_waiting_sync_does_not_prune_what_has_been_rescued_meanwhile(stack, repo, rescue):
    repo.commit({"app/a.yaml": config_map("a"), "app/data.yaml": config_map("data")})
    app = stack.add_app(repo, automated={"prune": True})
    app.wait()
    repo.commit(
        {"app/data.yaml": None, "app/hook.yaml": job("migrate", outcome="pending", annotations=hook("PreSync"))}
    )
    app.refresh()
    is_waiting(app)

    if rescue == "commit":
        repo.commit({"app/data.yaml": config_map("data")})
    elif rescue == "commit-with-a-typo":
        repo.commit({"app/data.yaml": config_map("data"), "app/typo.yaml": "{{"})
    else:
        app.patch({"spec": {"syncPolicy": {"automated": {"prune": False}}}})
    app.refresh()
    assert app.operation["phase"] == "Running"
    let_pods_run(app, "migrate")

    app.wait({"commit": "Synced", "commit-with-a-typo": "Unknown", "prune-off": "OutOfSync"}[rescue])
    assert "delete" not in [verb for verb, _, _ in app.writes()]


@pytest.mark.parametrize("commits_change_the_hook", [False, True])
def test_a_sync_whose_hook_has_run_finishes_and_the_newest_commit_follows(stack, repo, commits_change_the_hook):
    def commit(number):
        image = f"task:{number if commits_change_the_hook else 0}"
        migration = job("migrate", image, outcome="pending", annotations=hook("PreSync"))
        return repo.commit({"app/all.yaml": [config_map("a", f"v{number}"), migration]})

    def let_the_hook_end():
        wait_for_message(app, "migrate")
        let_pods_run(app, "migrate")

    first = commit(0)
    app = stack.add_app(repo, automated={})
    is_waiting(app)
    for number in (1, 2):
        newest = commit(number)
        app.refresh()

    let_the_hook_end()
    wait_until(lambda: app.operation["operation"]["sync"]["revision"] == newest)
    assert app.value("a") == "v0"
    let_the_hook_end()

    assert [entry["revision"] for entry in app.wait()["history"]] == [first, newest]


def test_a_dry_run_deletes_no_hook(stack, repo):
    repo.commit(
        {"app/all.yaml": [job("migrate", "fail:1", annotations=hook("PreSync", "HookSucceeded")), config_map("a")]}
    )
    app = stack.add_app(repo)
    assert not app.sync().ok
    assert app.sync(dry_run=True).ok
    assert "delete" not in [verb for verb, _, _ in app.writes()]


def test_a_rollback_that_is_cut_short_still_holds_and_a_fix_pushed_meanwhile_goes_out(stack, repo):
    gate = job("slow", outcome="pending", annotations=wave(0))
    repo.commit({"app/all.yaml": [config_map("a", "good"), gate, config_map("after", annotations=wave(1))]})
    app = stack.add_app(repo, automated={"selfHeal": True, "prune": True})
    let_pods_run(app, "slow")
    app.wait()
    repo.commit({"app/all.yaml": config_map("a", "bad")})
    app.refresh()
    app.wait()

    assert stack.cli("app", "rollback", app.name, "--async").returncode == 0
    is_waiting(app)
    stack.client.terminate(app.name).wait(60)
    assert "rolled it back" in app.refresh().message and app.value("a") == "good"

    assert stack.cli("app", "rollback", app.name, "0", "--async").returncode == 0
    is_waiting(app)
    repo.commit({"app/all.yaml": config_map("a", "fixed")})
    app.refresh()
    let_pods_run(app, "slow")
    wait_until(lambda: app.value("a") == "fixed")


def test_an_application_created_with_an_empty_status_is_reconciled(stack, repo):
    repo.commit({"app/a.yaml": config_map("a")})
    app = stack.add_app(repo, metadata={"annotations": {"argocd.argoproj.io/skip-reconcile": "true"}})
    status = {"sync": {"status": "", "comparedTo": {"source": {"repoURL": ""}, "destination": {}}}, "health": {}}
    app.patch({"status": status, "metadata": {"annotations": None}})
    assert app.sync().ok
