"""The apps, and what Git says of each."""

import threading
import time
from dataclasses import dataclass

from tests.chaos.audit import GENERATION
from tests.support.manifests import hook, secret, wave
from tests.support.repos import GitRepo

SECRET_MARKER = "planted-secret-5d1c8e"
IGNORE = [{"kind": "ConfigMap", "jsonPointers": ["/data/ignored"]}]
POLICIES = {
    "healing": {"prune": True, "selfHeal": True},
    "hooked": {"prune": True, "selfHeal": True},
    "following": {"prune": True},
    "manual": None,
    # Its files never change, and it is never asked to sync: any write to it is a heal.
    "still": {"prune": True},
}
PLACES = {
    "control": ("healing", "hooked", "following"),
    "remote": ("healing", "hooked", "manual", "still"),
}
LASTING = [f"lasting-{n:02}" for n in range(12)]
# Only a sync has reason to write the second group, and it then has more to write.
EDITED, NEVER_EDITED, DELETED = LASTING[:3], LASTING[3:7], LASTING[-1]


@dataclass(kw_only=True)
class App:
    """Each commit raises `generation` in every object, adds a ConfigMap and removes the one added two commits ago."""

    kind: str
    cluster: str
    generation: int = 1
    # The newest generation that is certain to be in Git.
    pushed: int = 0

    @property
    def name(self):
        return f"{self.kind}-{self.cluster}"

    @property
    def config_maps(self):
        return [*LASTING, f"passing-{self.generation - 1}", f"passing-{self.generation}"]

    @property
    def password(self):
        return f"{SECRET_MARKER}-{self.generation}"

    def files(self):
        mark = {GENERATION: str(self.generation)}
        objects = [secret("login", self.password, annotations=mark)]
        for index, name in enumerate(self.config_maps):
            metadata = {"name": name, "annotations": mark | (wave(index % 2) if self.kind == "hooked" else {})}
            data = {"value": str(self.generation), "ignored": "0"}
            objects.append({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
        if self.kind == "hooked":
            metadata = {"name": "migrate", "annotations": mark | hook("PreSync")}
            spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "migrate:1"}]}
            objects.append({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        # In two files, so that a render which lost one would prune the other's objects.
        return {f"{self.name}/a.yaml": objects[::2], f"{self.name}/b.yaml": objects[1::2]}


class Workload:
    def __init__(self, path, journal):
        self.repo = GitRepo(path)
        self.apps = [App(kind=kind, cluster=cluster) for cluster, kinds in PLACES.items() for kind in kinds]
        self._journal = journal
        self._lock = threading.Lock()
        journal.apps |= {app.name for app in self.apps}
        self.repo.commit({name: content for app in self.apps for name, content in app.files().items()})

    def of_kind(self, *kinds):
        return [app for app in self.apps if app.kind in kinds]

    def commit(self, app):
        with self._lock:
            self._journal.removed[app.name, f"passing-{app.generation - 1}"] = time.time()
            self._journal.commits += 1
            app.generation += 1
            self.repo.commit(app.files())
            app.pushed = app.generation

    def force_push(self):
        """The same files under a new root commit. Every commit that was ever deployed is gone from the server."""
        with self._lock:
            git = self.repo.git
            git("update-ref", "refs/heads/main", git("commit-tree", "HEAD^{tree}", "-m", f"rewritten {time.time()}"))
            git("reflog", "expire", "--expire=now", "--all")
            git("prune", "--expire=now")
