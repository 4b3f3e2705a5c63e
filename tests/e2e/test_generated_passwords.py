"""A chart that generates a password gives it once, whichever worker looks and however often."""

import base64

from reconciler.model.objects import ObjectKey
from tests.support.admission import holding
from tests.support.charts import chart
from tests.support.events import wait_until_watched
from tests.support.manifests import config_map, job, wave
from tests.support.waiting import wait_until

SECRETS = """
{{- $password := randAlphaNum 16 }}
apiVersion: v1
kind: Secret
metadata: {name: database}
data: {password: {{ b64enc $password | quote }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  annotations: {checksum: {{ sha256sum $password | quote }}, at: {{ now | date "2006-01-02 15" | quote }}}
data: {digit: {{ randNumeric 1 | quote }}, value: {{ .Values.value }}}
---
apiVersion: v1
kind: Secret
metadata:
  name: client
  annotations: {argocd.argoproj.io/sync-wave: "2"}
stringData: {url: "postgres://app:{{ $password }}@database"}
"""


def decoded(app, name, key):
    return base64.b64decode(app.live("Secret", name)["data"][key]).decode()


def test_workers_with_caches_of_their_own_neither_flap_nor_rotate(new_stack, repo, tmp_path):
    stack = new_stack()
    stack.start("beat")
    first = stack.start("worker", env={"RECONCILER_CACHE_DIR": str(tmp_path / "first")})
    gate = job("gate", outcome="pending", annotations=wave(1))
    files = {"values.yaml": "value: one", "templates/main.yaml": SECRETS, "templates/gate.yaml": gate}
    repo.commit(chart(files=files))
    app = stack.add_app(repo, automated={"selfHeal": True, "prune": True})
    wait_until(lambda: app.live("Job", "gate"), what="the first wave to be done")
    password = decoded(app, "database", "password")

    # The last wave is written from another worker's render.
    first.stop()
    stack.start("worker", env={"RECONCILER_CACHE_DIR": str(tmp_path / "second")})
    stack.wait_for_workers(1)
    repo.commit({"app/templates/gate.yaml": config_map("gate", annotations=wave(1))})
    app.refresh()
    wait_until(lambda: app.live("Secret", "client") and not app.live("Job", "gate"), what="the last wave")
    app.wait("Synced")
    assert decoded(app, "client", "url") == f"postgres://app:{password}@database"

    stack.start("worker", env={"RECONCILER_CACHE_DIR": str(tmp_path / "third")})
    stack.wait_for_workers(2)
    history, writes = app.status["history"], [each for each in app.writes() if each[1] != "applications"]
    for hard in (False, True, False, True):
        assert app.refresh(hard=hard).ok and app.state[0] == "Synced"
    assert app.status["history"] == history
    assert [each for each in app.writes() if each[1] != "applications"] == writes

    repo.commit({"app/values.yaml": "value: two"})
    app.refresh()
    wait_until(lambda: app.value("settings") == "two", what="a real change beside the random ones")
    app.wait("Synced")
    assert decoded(app, "database", "password") == password

    uid = app.live("Secret", "database")["metadata"]["uid"]
    stack.cluster.delete(ObjectKey("", "Secret", app.namespace, "database"), uid=uid, propagation="Background")
    app.refresh(hard=True)
    wait_until(lambda: app.live("Secret", "database"), what="the Secret to be healed")
    assert decoded(app, "database", "password") == password
    assert password not in stack.logs() + stack.redis_contents() + str(app.read())


def test_a_sibling_that_is_deleted_in_mid_heal_is_healed_too(new_stack, repo, serving, repository_authority):
    stack = new_stack().start_roles()
    stack.start("watcher")
    repo.commit(chart(files={"values.yaml": "value: one", "templates/main.yaml": SECRETS}))
    app = stack.add_app(repo, automated={"selfHeal": True})
    app.wait()
    wait_until_watched(stack, app)

    def delete(name):
        secret = app.live("Secret", name)
        stack.cluster.delete(ObjectKey.of(secret), uid=secret["metadata"]["uid"], propagation="Background")

    # Off for now, so that one heal takes both. It reads `database` only when it comes to `client`.
    app.patch({"spec": {"syncPolicy": {"automated": {"selfHeal": False}}}})
    app.refresh()
    app.edit("ConfigMap", "settings", {"data": {"value": "by hand"}})
    delete("client")
    wait_until_watched(stack, app)
    with holding(stack.cluster, app.namespace, "settings", serving, repository_authority) as is_held:
        app.patch({"spec": {"syncPolicy": {"automated": {"selfHeal": True}}}})
        wait_until(is_held)
        delete("database")

    wait_until(lambda: app.live("Secret", "database"), what="the Secret to be healed")
    assert decoded(app, "client", "url") == f"postgres://app:{decoded(app, 'database', 'password')}@database"


MIXED = """
{{- $password := randAlphaNum 16 }}
{{- $url := printf "postgres://app:%s@%s/app" $password .Values.host }}
apiVersion: v1
kind: Secret
metadata: {name: database}
stringData:
  url: {{ $url | quote }}
  users: {{ printf "host %s\\n%s" .Values.host (htpasswd "app" $password) | quote }}
  login: {{ printf "%s:%s" .Values.user $password | b64enc | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pods
  annotations: {checksum: {{ sha256sum $url | quote }}}
"""


def test_settings_beside_a_password_are_deployed_or_the_app_says_why_not(stack, repo):
    def commit(host, user):
        return repo.commit(chart(files={"values.yaml": {"host": host, "user": user}, "templates/all.yaml": MIXED}))

    def live():
        checksum = app.live("ConfigMap", "pods")["metadata"]["annotations"]["checksum"]
        return [*(decoded(app, "database", key) for key in ("url", "users", "login")), checksum]

    commit("old.db", "app")
    app = stack.add_app(repo, automated={})
    app.wait()
    url, users, login, checksum = live()

    revision = commit("new.db", "app")
    app.refresh()
    assert app.wait()["sync"]["revision"] == revision
    after = live()
    assert after[:3] == [url.replace("old.db", "new.db"), users.replace("old.db", "new.db"), login]
    assert after[3] != checksum
    assert app.refresh(hard=True).sync == "Synced" and live() == after

    commit("new.db", "bob")
    assert app.refresh().sync == "OutOfSync"
    assert ".data.login encodes a random value" in app.conditions() and live() == after
    assert url.split(":")[2].partition("@")[0] not in stack.logs() + stack.redis_contents() + str(app.read())

    app.edit("Secret", "database", {"data": {"login": None}})
    assert app.sync().ok and app.state[0] == "Synced"
    assert base64.b64decode(decoded(app, "database", "login")).startswith(b"bob:")
