"""An app's automatic syncs wait for the apps that it depends on."""

from tests.support.manifests import config_map, job
from tests.support.stack import unique
from tests.support.waiting import wait_until


def depends_on(*names):
    return {"annotations": {"gitops-reconciler/depends-on": ", ".join(names)}}


def test_an_app_waits_for_health_at_the_same_commit_or_later_and_still_heals(stack, repo):
    repo.commit({"db/a.yaml": config_map("schema"), "web/a.yaml": config_map("code")})
    db = stack.add_app(repo, "db", automated={"prune": True})
    web = stack.add_app(repo, "web", automated={"selfHeal": True}, metadata=depends_on(db.name))
    web.wait()

    stuck = [config_map("schema", "two"), job("migrate", outcome="pending")]
    repo.commit({"db/a.yaml": stuck, "web/a.yaml": config_map("code", "two")})
    web.edit("ConfigMap", "code", {"data": {"value": "by hand"}})
    assert f"it waits for {db.name}" in web.refresh().message
    db.wait("Synced", "Progressing")
    assert f"{db.name} (Synced, Progressing)" in web.refresh().message
    assert web.value("code") == "one"

    repo.commit({"db/a.yaml": config_map("schema", "two")})
    db.refresh()

    wait_until(lambda: web.value("code") == "two")


def test_an_unknown_name_and_a_cycle_are_errors_until_they_are_mended(stack, repo):
    repo.commit({"app/a.yaml": config_map("a")})
    other = unique("other")
    app = stack.add_app(repo, automated={}, metadata=depends_on(other))
    wait_until(lambda: f"there is no Application {other}" in app.conditions("DependencyError"))

    second = stack.add_app(repo, name=other, automated={}, metadata=depends_on(app.name))
    wait_until(lambda: f"cycle: {app.name} -> {other} -> {app.name}" in app.conditions("DependencyError"))
    assert (app.value("a"), second.value("a")) == (None, None)

    second.patch({"metadata": {"annotations": {"gitops-reconciler/depends-on": None}}})
    app.wait()
    assert not app.conditions()
