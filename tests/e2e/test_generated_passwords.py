"""A chart that generates a password gives it once, whichever worker looks and however often."""

import base64

from reconciler.model.objects import ObjectKey
from tests.support.charts import chart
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
