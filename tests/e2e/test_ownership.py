"""Deleting needs proof, and an object that another app wants is neither deleted nor taken."""

import pytest

from tests.support.manifests import config_map, crd, hook, namespace_object, sync_options
from tests.support.stack import FINALIZER, unique
from tests.support.waiting import wait_until

EVERYTHING = {"selfHeal": True, "prune": True}
MARK = "argocd.argoproj.io/tracking-id"


def owner(app, name):
    return app.live("ConfigMap", name)["metadata"]["annotations"][MARK].partition(":")[0]


def deletions(app):
    return [name for verb, resource, name in app.writes() if verb == "delete" and resource != "applications"]


@pytest.mark.parametrize("first", [0, 1], ids=["giver-first", "taker-first"])
def test_moving_an_object_between_apps_deletes_nothing(stack, repo, first):
    repo.commit({"a/keep.yaml": config_map("a"), "a/moved.yaml": config_map("moved"), "b/keep.yaml": config_map("b")})
    giver = stack.add_app(repo, "a", automated={"prune": True})
    taker = stack.add_app(
        repo, "b", automated={"prune": True}, namespace=giver.namespace, source={"targetRevision": "main"}
    )
    giver.wait(), taker.wait()

    commit = repo.commit({"a/moved.yaml": None, "b/moved.yaml": config_map("moved")})
    for app in (giver, taker)[:: -1 if first else 1]:
        app.refresh()

    wait_until(lambda: owner(taker, "moved") == taker.name)
    assert [app.wait()["sync"]["revision"] for app in (giver, taker)] == [commit, commit]
    assert deletions(giver) == []


def test_an_automatic_sync_does_not_take_what_another_app_wants(stack, repo):
    repo.commit(
        {"a/x.yaml": config_map("shared", "first"), "b/x.yaml": [config_map("shared", "second"), config_map("b")]}
    )
    first = stack.add_app(repo, "a", automated=EVERYTHING)
    first.wait()
    second = stack.add_app(
        repo, "b", automated=EVERYTHING, namespace=first.namespace, metadata={"finalizers": [FINALIZER]}
    )

    wait_until(lambda: first.name in second.conditions("SharedResourceWarning"))
    assert second.refresh().sync == "OutOfSync"
    assert (first.value("shared"), first.value("b")) == ("first", "one")

    second.delete()
    wait_until(lambda: second.read() is None)
    assert deletions(first) == ["b"]


def test_only_objects_whose_mark_names_the_app_and_themselves_are_pruned(stack, repo):
    names = ["stays", "ours", "unmarked", "copied", "adopted"]
    protected = config_map("protected", annotations=sync_options("Prune=false"))
    repo.commit({"app/all.yaml": [*map(config_map, names), protected]})
    app = stack.add_app(repo, automated={"prune": True})
    app.wait()
    stays = app.live("ConfigMap", "stays")["metadata"]
    controller = {"apiVersion": "v1", "kind": "ConfigMap", "name": "stays", "uid": stays["uid"]}
    app.edit("ConfigMap", "unmarked", {"metadata": {"annotations": {MARK: None}}})
    app.edit("ConfigMap", "copied", {"metadata": {"annotations": stays["annotations"]}})
    app.edit("ConfigMap", "adopted", {"metadata": {"ownerReferences": [controller]}})

    repo.commit({"app/all.yaml": config_map("stays")})
    app.refresh()

    assert deletions(app) == ["ours"]
    wait_until(lambda: [entry["name"] for entry in app.status["resources"]] == ["protected", "stays"])


def test_a_crd_and_a_namespace_still_in_use_are_not_pruned(stack, repo):
    name, definition = unique("ns"), crd(f"{unique('g')}.example.com")
    repo.commit({"app/a.yaml": config_map("a"), "app/base.yaml": [namespace_object(name), definition]})
    app = stack.add_app(repo, namespace=name, automated=EVERYTHING)
    app.wait()

    repo.commit({"app/base.yaml": None})
    steps = app.sync(prune=True).steps

    assert [(step.kind, step.status) for step in steps if step.kind != "ConfigMap"] == [("Namespace", "PruneSkipped")]
    assert stack.cluster.request("GET", f"/api/v1/namespaces/{name}")["status"]["phase"] == "Active"
    assert stack.cluster.resource(definition["spec"]["group"], "Widget")


def test_a_hard_refresh_finds_a_tracked_object_that_the_inventory_lacks(stack, repo):
    repo.commit({"app/a.yaml": config_map("a")})
    app = stack.add_app(repo, automated=EVERYTHING)
    app.wait()
    mark = {MARK: f"{app.name}:/ConfigMap:{app.namespace}/lost"}
    stack.cluster.create(config_map("lost", namespace=app.namespace, annotations=mark))
    assert app.refresh().sync == "Synced" and app.value("lost")

    app.patch({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "hard"}}})

    wait_until(lambda: app.value("lost") is None)
    wait_until(lambda: "argocd.argoproj.io/refresh" not in app.read()["metadata"]["annotations"])


def test_an_object_that_moves_to_an_app_with_a_typo_is_kept_until_that_is_mended(stack, repo):
    leaving = [config_map("moved"), config_map("dropped")]
    repo.commit({"a/keep.yaml": config_map("a"), "a/go.yaml": leaving, "b/keep.yaml": config_map("b")})
    giver = stack.add_app(repo, "a", automated={"prune": True})
    taker = stack.add_app(repo, "b", automated={"prune": True}, namespace=giver.namespace)
    giver.wait(), taker.wait()

    repo.commit({"a/go.yaml": None, "b/moved.yaml": config_map("moved"), "b/typo.yaml": "{{"})
    giver.refresh(), taker.refresh(), giver.refresh()
    assert deletions(giver) == []

    repo.commit({"b/typo.yaml": None})
    giver.refresh()
    wait_until(lambda: owner(taker, "moved") == taker.name and giver.value("dropped") is None)
    assert deletions(giver) == ["dropped"]


def test_a_namespace_is_not_pruned_before_what_needs_confirming_in_it(stack, repo):
    name = unique("ns")
    data = config_map("data", namespace=name, annotations=sync_options("Prune=confirm", "PruneLast=true"))
    repo.commit({"app/a.yaml": config_map("a"), "app/go.yaml": [namespace_object(name), data]})
    app = stack.add_app(repo, automated={"prune": True})
    app.wait()

    repo.commit({"app/go.yaml": None})
    app.refresh()

    wait_until(lambda: app.conditions("ApprovalNeeded"))
    assert stack.cluster.request("GET", f"/api/v1/namespaces/{name}")["status"]["phase"] == "Active"


def test_a_hook_does_not_take_another_apps_object(stack, repo):
    passing = config_map("shared", "hook", annotations=hook("PreSync", "HookSucceeded"))
    repo.commit({"a/x.yaml": config_map("shared"), "b/x.yaml": [passing, config_map("b")]})
    first = stack.add_app(repo, "a", automated={})
    first.wait()

    assert "is not this app's" in stack.add_app(repo, "b", namespace=first.namespace).sync().message
    assert first.value("shared") == "one"
