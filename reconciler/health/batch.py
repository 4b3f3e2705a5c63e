"""Kinds that run to an end."""

from reconciler.health.fields import Fields
from reconciler.health.verdicts import degraded, healthy, progressing, suspended, unknown
from reconciler.model.times import parse_time
from reconciler.model.verdicts import Health


def job(obj: Fields) -> Health:
    status = obj["status"]
    if (failed := status.condition("Failed")) and not failed.is_false:
        return degraded(failed.why("The job failed"))
    if (complete := status.condition("Complete")) and not complete.is_false:
        return healthy(complete.text("message"))
    if status.condition("Suspended").is_true:
        return suspended("The job is suspended")
    active, succeeded, failures = (status.count(name) for name in ("active", "succeeded", "failed"))
    return progressing(f"Pods: {active} running, {succeeded} succeeded, {failures} failed")


def cron_job(obj: Fields) -> Health:
    if obj["spec"].flag("suspend"):
        return healthy("The schedule is suspended")
    if not obj.has("status"):
        return progressing("No status yet")
    status = obj["status"]
    scheduled, succeeded = status.text("lastScheduleTime"), status.text("lastSuccessfulTime")
    if succeeded and not status.values("active") and parse_time(succeeded) < parse_time(scheduled):
        return degraded(f"The run of {scheduled} did not succeed; the last success was at {succeeded}")
    return healthy()


def workflow(obj: Fields) -> Health:
    phase, message = obj["status"].text("phase") or "Pending", obj["status"].text("message")
    verdicts = {"Pending": progressing, "Running": progressing, "Failed": degraded, "Error": degraded}
    if phase == "Succeeded":
        return healthy(message)
    return verdicts.get(phase, unknown)(message or f"The workflow's phase is {phase}")
