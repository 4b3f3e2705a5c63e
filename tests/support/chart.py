"""Runs Helm on our chart, and starts a rendered pod's container as a process on loopback."""

import base64
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from reconciler.sandbox.files import write_private
from reconciler.sandbox.ports import free_port
from reconciler.sandbox.process import Process
from tests.support.probes import Probes

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm"

# The image's entry point, with the service account where this test could put it.
_ENTRY = """
import pathlib, sys
import reconciler.cluster.connection as connection
from reconciler.cli.main import main
connection.SERVICE_ACCOUNT = pathlib.Path(sys.argv.pop(1))
main()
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


class Pods:
    """Stands in for the kubelet. Only addresses, ports and the roots of paths differ from what the chart says."""

    def __init__(self, plane, kubectl, namespace, workdir):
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

    def start(self, deployment):
        component = deployment["metadata"]["labels"]["app.kubernetes.io/component"]
        spec, root = deployment["spec"]["template"]["spec"], self._workdir / component
        (container,) = spec["containers"]
        pod = Pod(container, self.redis_port)
        mounts = self._mount(spec, root)

        def local(text):
            if any(text.startswith(mount) for mount in mounts):
                return f"{root}{text}"
            text = text.replace("0.0.0.0", "127.0.0.1").replace("* -::*", "127.0.0.1")
            text = re.sub(rf"[\w-]+-redis\.{self._namespace}\.svc", "127.0.0.1", text)
            return re.sub(r"(?:^|(?<=[=:]))\d+(?=$|/)", lambda port: str(pod.ports.get(int(port[0]), port[0])), text)

        env = {
            "PATH": f"{self._plane.tools}{os.pathsep}{os.environ['PATH']}",
            "KUBECONFIG": "",
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self._plane.port),
        }
        for variable in container["env"]:
            if "value" in variable:
                env[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], local(variable["value"]))
            else:
                env[variable["name"]] = self.secret(**variable["valueFrom"]["secretKeyRef"])
        command = container.get("command") or [sys.executable, "-P", "-c", _ENTRY, root / "account"]
        pod.process = Process([*command, *map(local, container["args"])], root / "log", env=env, cwd=root)
        self.started[component] = pod
        return pod

    def _mount(self, spec, root):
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
        return list(mounts)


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
