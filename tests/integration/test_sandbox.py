"""The sandbox behaves like a cluster with working nodes."""

import json
import subprocess

import pytest
import redis

from reconciler.sandbox.control_plane import ControlPlane
from reconciler.sandbox.outcomes import OUTCOME, SECONDS
from reconciler.sandbox.redis_server import RedisServer
from tests.support.kubectl import Kubectl
from tests.support.waiting import wait_until


def template(image="web", annotations=None, **spec):
    return {
        "metadata": {"labels": {"app": image}, "annotations": annotations or {}},
        "spec": {"containers": [{"name": "main", "image": image}], **spec},
    }


def manifest(api_version, kind, name, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def workload(kind, image, **spec):
    return manifest("apps/v1", kind, image, selector={"matchLabels": {"app": image}}, template=template(image), **spec)


def pod(name, **options):
    body = template(**options)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **body["metadata"]}, "spec": body["spec"]}


@pytest.fixture
def status(kubectl, namespace):
    return lambda name: kubectl.json("get", "-n", namespace, name).get("status", {})


def test_workloads_become_ready_and_get_addresses_and_storage(kubectl, namespace, status):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    objects = [
        workload("Deployment", "web", replicas=3),
        workload("StatefulSet", "db", replicas=2),
        workload("DaemonSet", "agent"),
        manifest("v1", "Service", "web", type="LoadBalancer", ports=[{"port": 80}]),
        manifest("networking.k8s.io/v1", "Ingress", "web", defaultBackend=backend),
        manifest("v1", "PersistentVolumeClaim", "data", **storage),
    ]
    kubectl.apply(objects, "-n", namespace)
    wait_until(lambda: status("deployment/web").get("availableReplicas") == 3)
    wait_until(lambda: status("statefulset/db").get("readyReplicas") == 2)
    wait_until(lambda: status("daemonset/agent").get("numberAvailable") == 1)
    wait_until(lambda: status("service/web")["loadBalancer"].get("ingress"))
    wait_until(lambda: status("ingress/web")["loadBalancer"].get("ingress"))
    wait_until(lambda: status("pvc/data")["phase"] == "Bound")


def test_the_manifest_chooses_the_outcome(kubectl, namespace, status):
    objects = [
        pod("waits", annotations={OUTCOME: "pending"}),
        pod("slow", annotations={SECONDS: "3600"}),
        pod("late", annotations={SECONDS: "0.2"}),
        pod("crashes", image="web-crash"),
        manifest("batch/v1", "Job", "good", template=template("job", restartPolicy="Never")),
        manifest("batch/v1", "Job", "bad", backoffLimit=0, template=template("job-fail", restartPolicy="Never")),
    ]
    kubectl.apply(objects, "-n", namespace)
    kubectl("wait", "-n", namespace, "--for=condition=Complete", "job/good", "--timeout=60s")
    kubectl("wait", "-n", namespace, "--for=condition=Failed", "job/bad", "--timeout=60s")
    wait_until(lambda: status("pod/late")["phase"] == "Running")
    assert status("pod/crashes")["containerStatuses"][0]["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    assert status("pod/waits")["phase"] == status("pod/slow")["phase"] == "Pending"


def test_a_pod_on_the_node_terminates(kubectl, namespace):
    kubectl.apply(pod("bound", nodeName="sandbox"), "-n", namespace)
    kubectl("delete", "-n", namespace, "pod/bound", "--timeout=60s")
    assert kubectl.json("get", "-n", namespace, "pods")["items"] == []


def test_certificates_and_service_accounts_authenticate(control_plane, kubectl, namespace, tools, tmp_path):
    def whoami(credentials):
        config = control_plane.write_kubeconfig(tmp_path / "config", credentials)
        argv = [tools / "kubectl", f"--kubeconfig={config}", f"--cache-dir={tmp_path}", "auth", "whoami", "-ojson"]
        return json.loads(subprocess.check_output(argv))["status"]["userInfo"]["username"]

    issued = control_plane.issue_certificate("ci")
    assert whoami({"client-certificate": str(issued.cert_file), "client-key": str(issued.key_file)}) == "ci"
    kubectl("create", "serviceaccount", "robot", "-n", namespace)
    token = kubectl("create", "token", "robot", "-n", namespace).strip()
    assert whoami({"token": token}) == f"system:serviceaccount:{namespace}:robot"


def test_the_audit_log_tells_who_wrote(control_plane, namespace):
    def creators():
        lines = control_plane.audit_log.read_text().split("\n")[:-1]
        events = [json.loads(line) for line in lines if f'"name":"{namespace}"' in line]
        return [event["user"]["username"] for event in events if event["verb"] == "create"]

    assert wait_until(creators) == ["admin"]


def test_the_api_server_comes_back_with_its_data(tools, tmp_path):
    with ControlPlane(tmp_path, tools, controllers=False) as plane:
        kubectl = Kubectl(plane)
        kubectl("create", "namespace", "kept")
        plane.stop_apiserver()
        assert kubectl("get", "--raw", "/readyz", check=False) == ""
        plane.start_apiserver()
        assert kubectl.json("get", "namespace", "kept")["metadata"]["name"] == "kept"


def test_redis_wants_its_password_and_comes_back_empty(tools, tmp_path):
    with RedisServer(tmp_path, tools) as server:
        with pytest.raises(redis.AuthenticationError):
            redis.Redis.from_url(f"redis://127.0.0.1:{server.port}").ping()
        redis.Redis.from_url(server.url).set("key", "value")
        server.stop()
        server.start()
        assert redis.Redis.from_url(server.url).dbsize() == 0
