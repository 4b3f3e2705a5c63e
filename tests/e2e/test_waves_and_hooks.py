"""The order of a sync: phases, waves and hooks."""

import re
from pathlib import Path

from tests.support.hooks import (
    created,
    deleted,
    events,
    finished,
    generated,
    held_deployment,
    hook_job,
    let_pods_run,
    wait_for_message,
)
from tests.support.manifests import config_map, deployment, hook, job, namespace_object, wave
from tests.support.stack import FINALIZER, IN_CLUSTER, unique
from tests.support.waiting import wait_until


def results(app):
    return {(r["name"], r["syncPhase"]): r for r in app.operation["syncResult"]["resources"]}


def wait_until_gone(app, kind, name):
    wait_until(lambda: app.live(kind, name) is None, what=f"{name} to go")


def test_each_phase_and_wave_waits_for_the_one_before(stack, repo):
    manifests = [
        hook_job("smoke", "PostSync"),
        held_deployment("web", annotations=wave(2)),
        hook_job("seed", "Sync", in_wave=1),
        held_deployment("db", annotations=wave(-1)),
        hook_job("migrate", "PreSync", outcome="pending", in_wave=9),
        hook_job("on-failure", "SyncFail"),
        config_map("skipped", annotations=hook("Skip")),
    ]
    repo.commit({"app/all.yaml": manifests})
    app = stack.add_app(repo, automated={})

    order = ["migrate", "db", "seed", "web", "smoke"]
    for held in ("migrate", "db", "web"):
        wait_for_message(app, f"/{held}")
        assert created(app) == order[: order.index(held) + 1]
        let_pods_run(app, held)

    status = app.wait("Synced", "Healthy")
    assert created(app) == order
    assert (app.operation["phase"], len(status["history"])) == ("Succeeded", 1)
    assert results(app)["migrate", "PreSync"]["hookPhase"] == "Succeeded"
    assert {r["name"] for r in status["resources"] if r.get("hook")} == {"migrate", "seed", "smoke"}
    assert not app.live("Job", "migrate")["metadata"].get("finalizers")


def test_a_last_wave_without_hooks_is_not_waited_for(stack, repo):
    repo.commit({"app/all.yaml": [config_map("a"), held_deployment("web", annotations=wave(1))]})
    app = stack.add_app(repo)

    assert app.sync().ok
    assert app.state == ("Synced", "Progressing")


def test_a_degraded_wave_stops_later_ones_and_runs_every_failure_hook(stack, repo):
    manifests = [
        job("broken", image="fail:1"),
        config_map("later", annotations=wave(1)),
        hook_job("page", "SyncFail", in_wave=5),
        hook_job("also-fails", "SyncFail", image="fail:1"),
        hook_job("smoke", "PostSync"),
    ]
    repo.commit({"app/all.yaml": manifests})
    app = stack.add_app(repo)

    result = app.sync()

    assert result.phase == "Failed" and "broken is Degraded" in result.message
    assert created(app) == ["broken", "also-fails", "page"]
    assert [results(app)[name, "SyncFail"]["hookPhase"] for name in ("page", "also-fails")] == ["Succeeded", "Failed"]
    assert "history" not in app.status


def test_a_failed_hook_changes_nothing_and_delete_policies_follow_the_outcome(stack, repo):
    def hooks(image):
        return [
            config_map("if-failed", annotations=hook("PreSync", "HookFailed")),
            config_map("if-succeeded", annotations=hook("PreSync", "HookSucceeded")),
            config_map("by-default", annotations=hook("PreSync")),
            hook_job("migrate", "PreSync", image=image, in_wave=1),
        ]

    repo.commit({"app/hooks.yaml": hooks("fail:1"), "app/a.yaml": config_map("a")})
    app = stack.add_app(repo)

    result = app.sync()
    assert result.phase == "Failed" and "PreSync hook" in result.message
    assert (deleted(app), app.value("a")) == (["if-failed"], None)

    repo.commit({"app/hooks.yaml": hooks("task:2")})
    assert app.sync().ok
    assert deleted(app) == ["if-failed", "by-default", "migrate", "if-succeeded"]
    wait_until_gone(app, "ConfigMap", "if-succeeded")
    assert app.value("if-failed") == app.value("by-default") == app.value("a") == "one"


def test_a_sync_that_fails_lets_a_running_hook_end(stack, repo):
    manifests = [
        hook_job("migrate", "Sync", "HookFailed", outcome="pending"),
        config_map("stray", namespace=unique("missing")),
        config_map("before", annotations=hook("PreSync")),
        config_map("page", annotations=hook("SyncFail")),
    ]
    repo.commit({"app/all.yaml": manifests})
    app = stack.add_app(repo)

    pending = stack.client.sync(app.name)
    wait_for_message(app, "not found. Waiting for hook")
    assert events(app) == [("create", "before"), ("create", "migrate")]
    let_pods_run(app, "migrate")

    assert pending.wait(timeout=120).phase == "Failed"
    assert events(app)[2:] == [("create", "page"), ("delete", "migrate")]
    assert results(app)["migrate", "Sync"]["hookPhase"] == "Succeeded"


def test_generated_names_short_lived_hooks_and_a_hook_in_two_phases(stack, repo):
    short_lived = hook_job("brief", "PreSync")
    short_lived["spec"]["ttlSecondsAfterFinished"] = 0
    twins = [generated(config_map("twin", value, annotations=hook("Sync"))) for value in ("one", "two")]
    long = generated(hook_job("a" * 55, "PreSync"))
    both = config_map("both", annotations=hook("PreSync, PostSync"))
    commit = repo.commit({"app/all.yaml": [short_lived, *twins, long, both]})
    app = stack.add_app(repo)

    assert app.sync().ok

    names = [re.sub(r"\d{10}$", "TIME", name).replace(commit[:7], "REV") for name in created(app)]
    assert re.fullmatch(r"a+[0-9a-f]{5}-REV-presync-TIME", names.pop(1))
    assert sorted(names) == ["both", "both", "brief", "twin-2-REV-sync-TIME", "twin-REV-sync-TIME"]
    wait_until_gone(app, "Job", "brief")


def test_helms_annotations_are_read(stack, repo):
    def helm(name, kind, **more):
        notes = {f"helm.sh/hook-{key.replace('_', '-')}": value for key, value in more.items()}
        return config_map(name, annotations={"helm.sh/hook": kind, **notes})

    manifests = [
        helm("a-second", "pre-install,pre-upgrade", weight="5"),
        helm("b-first", "pre-upgrade", weight="-5"),
        helm("after", "post-install", delete_policy="hook-succeeded"),
        helm("plain", "crd-install"),
        helm("test", "test"),
        helm("rollback", "pre-rollback"),
    ]
    repo.commit({"app/all.yaml": manifests})
    app = stack.add_app(repo)

    assert app.sync().ok
    assert (created(app), deleted(app)) == (["b-first", "a-second", "plain", "after"], ["after"])
    assert app.state == ("Synced", "Healthy")


def test_heals_selective_syncs_and_the_apply_strategy_run_no_hooks(stack, repo, kubectl):
    hooks = [config_map(phase.lower(), annotations=hook(phase)) for phase in ("PreSync", "Sync", "PostSync")]
    repo.commit({"app/all.yaml": [*hooks, config_map("a")]})
    app = stack.add_app(repo, automated={"selfHeal": True})
    app.wait()
    first = events(app)

    def by_kubectl(sync):
        before = app.operation
        patch = f'{{"operation": {{"initiatedBy": {{"username": "kim"}}, "sync": {sync}}}}}'
        kubectl("patch", "application", app.name, "-n", stack.namespace, "--type=merge", "-p", patch)
        wait_until(lambda: "operation" not in app.read())
        assert app.operation != before and app.operation["phase"] == "Succeeded"

    app.edit("ConfigMap", "a", {"data": {"value": "by hand"}})
    app.refresh()
    assert app.value("a") == "one"
    by_kubectl('{"resources": [{"kind": "ConfigMap", "name": "a"}]}')
    by_kubectl('{"syncStrategy": {"apply": {}}}')
    assert events(app) == first

    by_kubectl("{}")
    assert created(app)[len(first) :] == ["presync", "sync", "postsync"]
    assert [entry["initiatedBy"].get("username") for entry in app.status["history"]] == [None, "kim", "kim"]


def test_a_hook_never_replaces_someone_elses_object(stack, repo):
    repo.commit({"app/all.yaml": [config_map("a"), config_map("taken", annotations=hook("PostSync"))]})
    app = stack.add_app(repo)
    stack.cluster.create(config_map("taken", "theirs", namespace=app.namespace))

    result = app.sync()

    assert "nothing was changed" in result.message and "is not this app's" in result.message
    assert (app.value("a"), app.value("taken")) == (None, "theirs")


def test_a_hook_pulls_its_namespace_ahead(stack, repo):
    name = unique("test")
    repo.commit({"app/all.yaml": [namespace_object(name, annotations=wave(5)), hook_job("migrate", "PreSync")]})
    app = stack.add_app(repo, namespace=name)

    assert app.sync().ok
    assert app.live("Job", "migrate")["status"]["succeeded"] == 1


def test_later_waves_wait_for_an_object_that_is_being_deleted(stack, repo):
    repo.commit({"app/all.yaml": [config_map("a"), config_map("b", annotations=wave(1))]})
    app = stack.add_app(repo)
    going = config_map("a", "old", namespace=app.namespace)
    going["metadata"]["finalizers"] = ["example.com/hold"]
    uid = stack.cluster.create(going)["metadata"]["uid"]
    stack.cluster.delete(app.object_key("ConfigMap", "a"), uid=uid, propagation="Background")

    pending = stack.client.sync(app.name)
    wait_for_message(app, "to be deleted")
    assert app.value("b") is None
    app.edit("ConfigMap", "a", {"metadata": {"finalizers": None}})

    assert pending.wait(timeout=120).ok
    assert app.value("a") == app.value("b") == "one"


def test_a_child_application_holds_back_later_waves_and_goes_with_its_parent(stack, repo):
    namespace, parent_name = stack.new_namespace(), unique("parent")

    def application(name, path, in_wave, **metadata):
        spec = {
            "project": "default",
            "source": {"repoURL": repo.url, "path": path},
            "destination": {"server": IN_CLUSTER, "namespace": namespace},
            "syncPolicy": {"automated": {}},
        }
        metadata = {"name": name, "namespace": stack.namespace, "annotations": wave(in_wave), **metadata}
        return {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}

    db, web = f"{parent_name}-db", f"{parent_name}-web"
    children = [application(db, "db", 0, finalizers=[FINALIZER]), application(web, "web", 1, finalizers=[FINALIZER])]
    repo.commit({"app/all.yaml": children, "db/db.yaml": held_deployment("db"), "web/web.yaml": deployment("web")})
    parent = stack.add_app(repo, name=parent_name, namespace=namespace, metadata={"finalizers": [FINALIZER]})

    pending = stack.client.sync(parent.name)
    wait_until(lambda: parent.live("Deployment", "db"))
    parent.refresh()
    assert f"{db} to be healthy" in parent.operation["message"]
    assert stack.cluster.get(parent.key._replace(name=web)) is None
    let_pods_run(parent, "db")
    assert pending.wait(timeout=120).ok
    wait_until(lambda: parent.refresh().health == "Healthy")

    # What we record on a child is neither drift nor lost when its parent applies it again.
    assert parent.state[0] == "Synced"
    children[1]["metadata"]["labels"] = {"tier": "front"}
    repo.commit({"app/all.yaml": children})
    assert parent.sync().ok
    child = stack.cluster.get(parent.key._replace(name=web))
    assert len(child["status"]["history"]) == 1 and "gitops-reconciler/state" in child["metadata"]["annotations"]

    parent.delete()
    wait_until(lambda: parent.read() is None)
    assert deleted(parent) == ["web", "db"]


def test_a_sync_resumes_after_kill_9_and_no_hook_runs_twice(new_stack, repo):
    stack = new_stack(env={"RECONCILER_LEASE_SECONDS": "2"}).start_roles()
    # A wave long enough to be killed in: after its first hook has started, and before that is on record.
    notes = [config_map(f"note-{n:03}", annotations=hook("PreSync", "HookSucceeded")) for n in range(60)]
    migrate = generated(hook_job("migrate", "PreSync", outcome="pending"))
    manifests = [*notes, migrate, config_map("a"), hook_job("smoke", "PostSync")]
    repo.commit({"app/all.yaml": manifests})
    app = stack.add_app(repo)
    version = stack.cluster.list("", "ConfigMap", app.namespace).resource_version

    pending = stack.client.sync(app.name)
    for _, seen in stack.cluster.watch("", "ConfigMap", app.namespace, resource_version=version):
        if seen["metadata"]["name"] == "note-000":
            stack.workers[0].kill()
            break
    assert app.operation["phase"] == "Running"
    stack.start("worker")
    let_pods_run(app, "migrate")

    assert pending.wait(timeout=120).ok
    names = created(app)
    assert len(names) == len(set(names)) == len(manifests)
    assert (finished(app)["phase"], len(app.status["history"])) == ("Succeeded", 1)


def test_the_example_migrates_and_then_takes_its_two_waves(stack, repo):
    files = (Path(__file__).parents[2] / "examples/apps/orders").iterdir()
    repo.commit({f"app/{file.name}": re.sub(r'seconds: "\d"', 'seconds: "0"', file.read_text()) for file in files})
    app = stack.add_app(repo, automated={})

    app.wait("Synced", "Healthy")
    assert created(app) == ["migrate", "cache", "cache", "api", "api"]
