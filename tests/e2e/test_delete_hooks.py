"""PreDelete and PostDelete hooks."""

from reconciler.model.objects import ObjectKey
from tests.support.hooks import created, events, generated, hook_job, let_pods_run
from tests.support.manifests import config_map, hook, namespace_object, sync_options, wave
from tests.support.stack import FINALIZER, unique
from tests.support.waiting import wait_until

PRE, POST = "pre-delete-finalizer.argocd.argoproj.io", "post-delete-finalizer.argocd.argoproj.io"


def deployed(stack, repo, manifests, finalizers=(FINALIZER,), **options):
    repo.commit({"app/all.yaml": manifests})
    app = stack.add_app(repo, automated={}, metadata={"finalizers": list(finalizers)}, **options)
    app.wait()
    wait_until(lambda: {PRE, POST} & set(app.read()["metadata"].get("finalizers", ())), what="a hook finalizer")
    return app


def wait_until_deleted(app):
    def gone():
        assert app.read() is None
        return True

    wait_until(gone, what="the app to go")


def test_hooks_run_once_around_the_deletion_in_their_waves(stack, repo):
    manifests = [
        config_map("a"),
        hook_job("backup", "PreDelete", outcome="pending", in_wave=1),
        config_map("credentials", annotations={"helm.sh/hook": "pre-delete"}),
        hook_job("tidy", "PostDelete", "HookSucceeded", outcome="pending"),
        generated(config_map("receipt", annotations=hook("PostDelete") | wave(1))),
    ]
    app = deployed(stack, repo, manifests)
    assert set(app.read()["metadata"]["finalizers"]) == {FINALIZER, PRE, POST, f"{PRE}/cleanup", f"{POST}/cleanup"}
    assert created(app) == ["a"]

    app.delete()
    wait_until(lambda: app.live("Job", "backup"))
    assert "backup" in app.refresh().message and app.value("a") == "one"
    let_pods_run(app, "backup")
    wait_until(lambda: app.live("Job", "tidy"))
    assert app.value("a") is None and app.read()
    let_pods_run(app, "tidy")

    wait_until_deleted(app)
    *names, receipt = created(app)
    assert names == ["a", "credentials", "backup", "tidy"] and "-postdelete-" in receipt
    wait_until(lambda: not stack.cluster.list("batch", "Job", app.namespace).items)
    assert app.value("credentials") is None
    assert not app.live("ConfigMap", receipt)["metadata"].get("finalizers")


def test_a_failed_hook_blocks_the_deletion_until_a_commit_mends_it(stack, repo):
    app = deployed(stack, repo, [config_map("a"), hook_job("backup", "PreDelete", image="fail:1")])

    app.delete()
    problem = wait_until(lambda: app.conditions("DeletionError"))
    assert "backup failed" in problem and f"remove the finalizer {PRE}" in problem
    assert app.value("a") == "one"
    repo.commit({"app/all.yaml": [config_map("a"), hook_job("backup", "PreDelete")]})

    wait_until_deleted(app)
    assert app.value("a") is None


def test_hooks_run_in_the_apps_own_namespace_though_git_has_dropped_the_app(stack, repo):
    name = unique("test")
    manifests = [namespace_object(name), config_map("a"), hook_job("tidy", "PostDelete")]
    app = deployed(stack, repo, manifests, namespace=name)
    repo.commit({"app": None, "README.md": "gone"})

    app.delete()

    def namespace_is_going():
        live = stack.cluster.get(ObjectKey("", "Namespace", "", name))
        return live is None or "deletionTimestamp" in live["metadata"]

    wait_until(namespace_is_going)
    assert [entry for entry in events(app) if entry[1] != name][:3] == [
        ("create", "a"),
        ("delete", "a"),
        ("create", "tidy"),
    ]
    wait_until(lambda: app.live("Job", "tidy") is None)


def test_without_the_resources_finalizer_hooks_run_and_objects_stay(stack, repo):
    app = deployed(stack, repo, [config_map("a"), config_map("bye", annotations=hook("PreDelete"))], finalizers=())

    app.delete()

    wait_until_deleted(app)
    assert app.value("a") == app.value("bye") == "one"
    assert not app.live("ConfigMap", "bye")["metadata"].get("finalizers")


def test_confirmation_comes_before_any_hook_and_kept_objects_stay(stack, repo):
    manifests = [
        config_map("precious", annotations=sync_options("Delete=confirm")),
        config_map("kept"),
        config_map("bye", annotations=hook("PreDelete")),
    ]
    app = deployed(stack, repo, manifests, options=["Delete=false"])

    app.delete()
    assert "reconciler app approve" in app.refresh().message
    assert app.value("bye") is None
    app.patch({"metadata": {"annotations": {"argocd.argoproj.io/deletion-approved": "2999-01-01T00:00:00Z"}}})

    wait_until_deleted(app)
    assert (app.value("precious"), app.value("kept"), app.value("bye")) == (None, "one", "one")
