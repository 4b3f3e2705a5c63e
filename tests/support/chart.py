"""Runs Helm on our chart, and starts a rendered pod's container as a process on loopback."""

import base64
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import urllib3
import yaml

from reconciler import Client
from reconciler.cluster.api import Cluster
from reconciler.cluster.connection import Connection
from reconciler.sandbox.control_plane import ControlPlane
from reconciler.sandbox.files import write_private
from reconciler.sandbox.ports import free_port
from reconciler.sandbox.process import Process
from tests.support.kubectl import Kubectl
from tests.support.probes import Probes
from tests.support.stack import Stack

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm"
HOME = "gitops"
_COMPONENT = "app.kubernetes.io/component"

# The image's entry point, with the service account where this test could put it.
_ENTRY = """
import pathlib, sys
import reconciler.cluster.connection as connection
from reconciler.__main__ import run
connection.SERVICE_ACCOUNT = pathlib.Path(sys.argv.pop(1))
run()
"""


class Helm:
    def __init__(self, tools, home, kubeconfig=None):
        self._program = tools / "helm"
        self._home = home
        self._env = {"HOME": str(home), "KUBECONFIG": str(kubeconfig or home / "no-kubeconfig")}

    def run(self, *args, values=None):
        extra = [] if values is None else ["--values", write_private(self._home / "values.json", json.dumps(values))]
        argv = [self._program, *args, *extra]
        return subprocess.run(argv, env=self._env, cwd=self._home, capture_output=True, text=True, timeout=240)

    def __call__(self, *args, values=None):
        done = self.run(*args, values=values)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def render(self, values, release="r"):
        return [each for each in yaml.safe_load_all(self("template", release, CHART, values=values)) if each]


class Release(Stack):
    """The chart, installed in the namespace HOME."""

    def __init__(self, plane, workdir, chart):
        super().__init__(plane, Cluster(Connection.from_kubeconfig(plane.kubeconfig)), workdir, namespace=HOME)
        self.kubectl = Kubectl(plane)
        self.helm = Helm(plane.tools, workdir, plane.kubeconfig)
        self._chart = chart

    @classmethod
    @contextmanager
    def on_new_cluster(cls, tools, workdir, chart=CHART, already_there=()):
        with ControlPlane(workdir / "plane", tools, controllers=False, audit_log=True) as plane:
            release = cls(plane, workdir, chart)
            for manifest in already_there:
                release.cluster.create(manifest)
            release.helm("install", "reconciler", chart, "-n", HOME, "--create-namespace")
            yield release

    def upgrade(self, values):
        self.helm("upgrade", "reconciler", self._chart, "-n", HOME, "--reset-values", values=values)

    def get(self, *what):
        return self.kubectl.json("get", *what, "-n", HOME)

    def may(self, role, *action):
        account = f"--as=system:serviceaccount:{HOME}:reconciler-{role}"
        return self.kubectl("auth", "can-i", account, "-n", HOME, *action, check=False).strip() == "yes"

    def start_pods(self, pods, only=None):
        """One of each Deployment, or of the components named. Returns when all pass their probes."""
        deployments = {each["metadata"]["labels"][_COMPONENT]: each for each in self.get("deployments")["items"]}
        for name in sorted(only or deployments, key=lambda name: name != "redis"):
            pods.start(deployments[name])
        for name in pods.started.keys() - {"redis"}:
            pods.started[name].wait_for_probes()
        self.client = Client(f"redis://:{pods.secret('reconciler-redis', 'password')}@127.0.0.1:{pods.redis_port}")


class Pods:
    """Stands in for the kubelet. Only addresses, ports and the roots of paths differ from what the chart says."""

    def __init__(self, plane, kubectl, namespace, workdir, python=sys.executable):
        self._python = python
        self._plane = plane
        self._kubectl = kubectl
        self._namespace = namespace
        self._workdir = workdir
        self.redis_port = free_port()
        self.started = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pod in self.started.values():
            pod.process.kill()

    def secret(self, name, key):
        return base64.b64decode(self._kubectl.json("get", "secret", name, "-n", self._namespace)["data"][key]).decode()

    def announce_push(self, url, commit):
        push = {"ref": "refs/heads/main", "after": commit, "repository": {"clone_url": url}}
        hook = f"{self.started['webhook'].url('http')}/api/webhook"
        assert urllib3.request("POST", hook, json=push, headers={"X-GitHub-Event": "push"}, timeout=60).status < 300

    def start(self, deployment):
        component = deployment["metadata"]["labels"][_COMPONENT]
        spec, root = deployment["spec"]["template"]["spec"], self._workdir / component
        (container,) = spec["containers"]
        pod = Pod(container, self.redis_port)
        self._fill_volumes(spec, root)

        def local(text):
            text = text.replace("0.0.0.0", "127.0.0.1").replace("* -::*", "127.0.0.1")
            text = re.sub(rf"[\w-]+-redis\.{self._namespace}\.svc", "127.0.0.1", text)
            return re.sub(r"(?:^|(?<=[=:]))\d+(?=$|/)", lambda port: str(pod.ports.get(int(port[0]), port[0])), text)

        env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self._plane.port)}
        for variable in container["env"]:
            if "value" in variable:
                env[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], local(variable["value"]))
            else:
                env[variable["name"]] = self.secret(**variable["valueFrom"]["secretKeyRef"])
        pod.process = self.launch(spec, root, [*map(local, container["args"])], env)
        self.started[component] = pod
        return pod

    def launch(self, spec, root, args, env):
        """Its volumes are under `root`, and its service account in `root`/account."""
        (container,) = spec["containers"]
        mounts = tuple(mount["mountPath"] for mount in container.get("volumeMounts", ()))

        def moved(text):
            return f"{root}{text}" if text.startswith(mounts) else text

        machine = {"PATH": f"{self._plane.tools}{os.pathsep}{os.environ['PATH']}", "KUBECONFIG": ""}
        if self._python != sys.executable:
            machine["PYTHONPATH"] = ""
        env = machine | {name: moved(value) for name, value in env.items()}
        command = container.get("command") or [self._python, "-P", "-c", _ENTRY, root / "account"]
        return Process([*command, *map(moved, args)], root / "log", env=env, cwd=root)

    def _fill_volumes(self, spec, root):
        if spec["automountServiceAccountToken"]:
            token = self._kubectl("create", "token", spec["serviceAccountName"], "-n", self._namespace)
            write_private(root / "account" / "token", token.strip())
            write_private(root / "account" / "ca.crt", self._plane.ca_file.read_text())
        volumes = {volume["name"]: volume for volume in spec.get("volumes", ())}
        mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in spec["containers"][0].get("volumeMounts", ())}
        for path, volume in mounts.items():
            (folder := Path(f"{root}{path}")).mkdir(parents=True)
            for source in volume.get("projected", {}).get("sources", ()):
                for item in source["secret"]["items"]:
                    write_private(folder / item["path"], self.secret(source["secret"]["name"], item["key"]))
            if name := volume.get("configMap", {}).get("name"):
                for key, text in self._kubectl.json("get", "configmap", name, "-n", self._namespace)["data"].items():
                    write_private(folder / key, text)


class Pod:
    def __init__(self, container, redis_port):
        self._container = container
        self._listeners = {port["name"]: Probes() for port in container["ports"]}
        self.ports = {port["containerPort"]: self._listeners[port["name"]].port for port in container["ports"]}
        self.ports[6379] = redis_port

    def url(self, port):
        return f"http://127.0.0.1:{self._listeners[port].port}"

    def wait_for_probes(self):
        for name in ("startupProbe", "livenessProbe", "readinessProbe"):
            request = self._container[name]["httpGet"]
            try:
                self._listeners[request["port"]].wait(request["path"])
            except AssertionError as error:
                raise AssertionError(f"{error}\n{self.process.tail()}") from None
