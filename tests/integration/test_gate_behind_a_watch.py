"""A watch spares a prune the list of all apps, but however far it lags, nothing that another app wants is deleted."""

import threading
import time

import pytest

from reconciler.cluster.api import Cluster
from reconciler.cluster.errors import Gone
from reconciler.cluster.install import install
from reconciler.config import Config
from reconciler.engine.compare.live_objects import LiveObjects
from reconciler.engine.context.app_context import AppContexts
from reconciler.engine.deletion import roster
from reconciler.engine.deletion.claims import Claims
from reconciler.engine.deletion.gate import DeletionGate
from reconciler.model.application import OwnWrite
from reconciler.model.objects import ObjectKey
from reconciler.model.tracking import Tracking
from reconciler.policy.deleting.rules import Delete, DeletionTally, DeletionTerms, Keep, Motive
from tests.support.manifests import config_map
from tests.support.stack import IN_CLUSTER, unique
from tests.support.waiting import wait_until

TERMS = DeletionTerms(motive=Motive.LEFT_GIT, app="giver")


class Worker:
    """Has listed the apps once. Its watch is real, and hands on events only while `flowing` is set."""

    def __init__(self, cluster, repo, namespace, monkeypatch):
        self.cluster, self.repo, self.namespace = cluster, repo, namespace
        self.flowing, self.error, self.lists, self.write = threading.Event(), None, 0, None
        self.flowing.set()
        watch, pages = Cluster.watch, Cluster.pages

        def held_back(*args, **options):
            for event in watch(*args, **options):
                self.flowing.wait()
                if self.error:
                    raise self.error
                yield event

        def counted(api, group, kind, *args, **options):
            self.lists += kind == "Application"
            return pages(api, group, kind, *args, **options)

        monkeypatch.setattr(Cluster, "watch", held_back)
        monkeypatch.setattr(Cluster, "pages", counted)
        repo.commit({"giver/own.yaml": config_map("own"), "taker/moved.yaml": config_map("moved")})
        self.contexts = AppContexts(Config.from_env(), cluster)
        self.giver = self.add("giver")
        self.key = ObjectKey.of(
            cluster.create(Tracking().stamped(config_map("moved", namespace=namespace), "giver", ""))
        )
        self.claims = Claims(self.contexts, keeps_watch=True)
        self.claims.fleet(time.time())
        self.lists = 0

    def add(self, name):
        place = {"server": IN_CLUSTER, "namespace": self.namespace}
        spec = {"project": "default", "source": {"repoURL": self.repo.url, "path": name}, "destination": place}
        metadata = {"name": name, "namespace": self.contexts.installation.namespace}
        manifest = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec}
        return ObjectKey.of(self.cluster.create(manifest))

    def save(self):
        sent_at = time.time()
        stored = self.cluster.patch(self.giver, {"metadata": {"annotations": {"saved": unique("at")}}})
        self.write = OwnWrite("giver", stored["metadata"]["resourceVersion"], sent_at)

    def gate(self):
        now, app = time.time(), self.contexts.installation.application("giver")
        context = self.contexts.open(app, now)
        live = LiveObjects(context.cluster.api, context.settings)
        live.load({self.key: "v1"})
        return DeletionGate(app, context, live, self.claims, lambda: None, now, lambda: self.write)

    def prune(self, meanwhile):
        """The first ruling, and the last."""
        gate = self.gate()
        first = gate.judge([self.key], TERMS, DeletionTally())[self.key]
        meanwhile()
        return type(first), type(gate.delete(first, TERMS, "Background") if isinstance(first, Delete) else first)


@pytest.fixture
def worker(cluster, repo, namespace, tmp_path, monkeypatch):
    install(cluster, home := unique("argocd"))
    monkeypatch.setenv("RECONCILER_NAMESPACE", home)
    monkeypatch.setenv("RECONCILER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(roster, "PATIENCE_SECONDS", 60)
    made = Worker(cluster, repo, namespace, monkeypatch)
    yield made
    made.error = Gone(410, "Expired", "the test is over")
    made.flowing.set()
    made.save()


def test_an_object_that_nobody_wants_goes_without_a_list(worker):
    assert worker.prune(worker.save) == (Delete, Delete)
    assert not worker.cluster.get(worker.key) and worker.lists == 0


@pytest.mark.parametrize(
    ("watch", "lists"),
    [("catches up", 0), ("stays behind", 1), ("breaks", 1), ("has nothing to show", 1), ("shows an old write", 1)],
)
def test_an_app_that_the_watch_has_yet_to_show_keeps_its_object(worker, monkeypatch, watch, lists):
    if watch == "shows an old write":
        worker.save()
        worker.claims.fleet(worker.write.sent_at, worker.write)
    worker.flowing.clear()
    worker.add("taker")

    def meanwhile():
        if watch in ("catches up", "stays behind", "breaks"):
            worker.save()
        if watch == "stays behind":
            monkeypatch.setattr(roster, "PATIENCE_SECONDS", 0.05)
        if watch == "breaks":
            worker.error = Gone(410, "Expired", "too old resource version")
        if watch in ("catches up", "breaks"):
            worker.flowing.set()

    assert worker.prune(meanwhile) == (Delete, Keep)
    assert worker.cluster.get(worker.key) and worker.lists == lists


def test_an_object_is_not_given_up_to_an_app_that_is_gone(worker):
    taker = worker.add("taker")
    wait_until(lambda: "taker" in worker.claims.likely_fleet(time.time()).apps)
    worker.flowing.clear()
    worker.cluster.delete(taker, uid=worker.cluster.get(taker)["metadata"]["uid"], propagation="Background")

    assert worker.prune(lambda: None) == (Delete, Delete)
    assert not worker.cluster.get(worker.key)


def test_a_watch_that_no_prune_uses_ends(worker, monkeypatch):
    monkeypatch.setattr(roster, "FEWEST_EVENTS", 3)
    watches = [each for each in threading.enumerate() if each.name == "roster"]
    for _ in range(4):
        worker.save()
    wait_until(lambda: not any(each.is_alive() for each in watches))

    assert watches and worker.prune(worker.save) == (Delete, Delete) and worker.lists == 1
