"""What the kubelet stand-in reports for each object. No container runs: the manifest says how it would have gone."""

from typing import Any

Manifest = dict[str, Any]

OUTCOME = "sandbox.gitops-reconciler/outcome"
SECONDS = "sandbox.gitops-reconciler/seconds"
MAX_DELAY_SECONDS = 86_400
# From the range reserved for documentation, so that it leads nowhere.
_LOAD_BALANCER = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}


def delay(obj: Manifest) -> float:
    try:
        seconds = float(_annotation(obj, SECONDS) or 0)
    except ValueError:
        return 0
    return min(seconds, MAX_DELAY_SECONDS) if seconds > 0 else 0


def pod_status(pod: Manifest, now: str) -> Manifest | None:
    """The status to report, or None to leave the Pod as it is."""
    containers = pod["spec"]["containers"]
    if _annotation(pod, OUTCOME) == "pending" or not _awaits_start(pod):
        return None
    policy = pod["spec"].get("restartPolicy", "Always")
    states = [_container_status(c, _fault(pod, c), policy, now) for c in containers]
    ready = "True" if all(state["ready"] for state in states) else "False"
    endings = [state["state"].get("terminated") for state in states]
    phase = "Running"
    if all(endings):
        phase = "Failed" if any(ending["exitCode"] for ending in endings) else "Succeeded"
    conditions = {"PodScheduled": "True", "Initialized": "True", "ContainersReady": ready, "Ready": ready}
    return {
        "phase": phase,
        "startTime": now,
        "conditions": [{"type": k, "status": v, "lastTransitionTime": now} for k, v in conditions.items()],
        "containerStatuses": states,
    }


def ingress_status(ingress: Manifest, now: str) -> Manifest | None:
    has_address = ingress.get("status", {}).get("loadBalancer", {}).get("ingress")
    return None if has_address or _annotation(ingress, OUTCOME) else _LOAD_BALANCER


def service_status(service: Manifest, now: str) -> Manifest | None:
    return ingress_status(service, now) if service["spec"].get("type") == "LoadBalancer" else None


def claim_status(claim: Manifest, now: str) -> Manifest | None:
    if claim.get("status", {}).get("phase") != "Pending" or _annotation(claim, OUTCOME):
        return None
    spec = claim["spec"]
    return {"phase": "Bound", "accessModes": spec["accessModes"], "capacity": spec["resources"]["requests"]}


def _awaits_start(pod: Manifest) -> bool:
    status = pod.get("status", {})
    reported = {c["name"]: c["image"] for c in status.get("containerStatuses", [])}
    new_image = any(reported.get(c["name"], c["image"]) != c["image"] for c in pod["spec"]["containers"])
    return status.get("phase") == "Pending" or (status.get("phase") == "Running" and new_image)


def _fault(pod: Manifest, container: Manifest) -> str:
    words = _annotation(pod, OUTCOME) or " ".join(
        [container["image"], *container.get("command", []), *container.get("args", [])]
    )
    words = words.replace("pipefail", "")
    return next((fault for fault in ("crash", "fail") if fault in words), "")


def _container_status(container: Manifest, fault: str, restart_policy: str, now: str) -> Manifest:
    status = {"name": container["name"], "image": container["image"], "imageID": "", "ready": False, "restartCount": 0}
    ended = {"exitCode": int(bool(fault)), "reason": "Error" if fault else "Completed"}
    terminated = {"terminated": {**ended, "startedAt": now, "finishedAt": now}}
    if restart_policy == "Always" and not fault:
        return {**status, "ready": True, "started": True, "state": {"running": {"startedAt": now}}}
    if restart_policy == "Always" or (restart_policy == "OnFailure" and fault == "crash"):
        waiting = {"reason": "CrashLoopBackOff", "message": f"container {container['name']} keeps crashing"}
        return {**status, "restartCount": 3, "state": {"waiting": waiting}, "lastState": terminated}
    return {**status, "state": terminated}


def _annotation(obj: Manifest, key: str) -> str:
    return str(obj["metadata"].get("annotations", {}).get(key, ""))
