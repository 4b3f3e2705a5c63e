"""Kinds that extend the API, and Argo CD's own."""

from reconciler.health.fields import Fields
from reconciler.health.verdicts import degraded, healthy, progressing
from reconciler.model.verdicts import Health


def api_service(obj: Fields) -> Health:
    available = obj["status"].condition("Available")
    return healthy() if available.is_true else progressing(available.why("Not available yet"))


def definition(obj: Fields) -> Health:
    status = obj["status"]
    established = status.condition("Established")
    if status.condition("Terminating").is_true:
        return progressing("Being deleted")
    if (names := status.condition("NamesAccepted")).is_false:
        return degraded(f"Its names were refused: {names.why('they are in use')}")
    if (schema := status.condition("NonStructuralSchema")).is_true:
        return degraded(f"Its schema is not structural: {schema.why('see its conditions')}")
    if established.is_true:
        return healthy()
    if not status.values("conditions") or established.text("reason") == "Installing":
        return progressing("Waiting to be established")
    return degraded(established.why("Not established"))


def application_set(obj: Fields) -> Health:
    status = obj["status"]
    if (error := status.condition("ErrorOccurred")).is_true:
        return degraded(error.why("An error occurred"))
    if (current := status.condition("ResourcesUpToDate")).is_false:
        return degraded(current.why("Its Applications are not up to date"))
    if (rollout := status.condition("RolloutProgressing")).is_true:
        return progressing(rollout.why("A rollout is under way"))
    return healthy() if current.is_true else progressing("Waiting for its Applications to be generated")
