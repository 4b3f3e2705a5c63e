"""Runs the actions that people have written on the Application, such as a restart."""

import structlog

from reconciler.cluster.errors import ApiError, Conflict
from reconciler.diff.secret_fields import mark_of
from reconciler.engine.context.app_context import AppContext
from reconciler.engine.context.tree import Tree, chosen
from reconciler.engine.failures import APP_ERRORS
from reconciler.engine.ports import Ports
from reconciler.engine.session import Session
from reconciler.errors import InputError
from reconciler.model.application import Application
from reconciler.model.objects import Manifest, ObjectKey, version_of
from reconciler.model.redact import safe_message
from reconciler.model.requests import ActionCall, ControlRequest
from reconciler.model.words import several
from reconciler.policy import actions, controls
from reconciler.policy.app_state import AppState, Problem

# Not our own name, whose fields the next apply would remove.
MANAGER = "gitops-reconciler-action"
# A restart that comes hours after it was asked for would surprise whoever asked.
OLDEST_SECONDS = 600.0
CONFLICT_TRIES = 5


def run_actions(state: AppState, session: Session | Problem, ports: Ports) -> AppState:
    """Each runs at most once: it is saved as interrupted before it begins."""
    for request in state.app.control_requests:
        if request.call and not state.saved.outcome_of(request.id):
            state = controls.finished(state, request, "the action was interrupted, and may have taken effect", 1)
            ports.status.save(state)
            message, exit_code = _outcome(request, request.call, state.app, session, ports)
            structlog.get_logger().info("action", name=request.call.name[:100], by=request.by[:100], outcome=message)
            state = controls.finished(state, request, message, exit_code)
            ports.status.save(state)
    return state


def _outcome(
    request: ControlRequest, call: ActionCall, app: Application, session: Session | Problem, ports: Ports
) -> tuple[str, int]:
    if isinstance(session, Problem):
        return safe_message(f"nothing was done: {session.reason}"), session.exit_code
    if ports.now() - request.at > OLDEST_SECONDS:
        return "nothing was done: the action was asked for more than 10 minutes ago", 1
    done: list[str] = []
    try:
        for obj in _targets(app, session.context, call):
            done += _run(call, obj, session)
    except APP_ERRORS as error:
        return safe_message(f"{error}{f', after {several(done)}' if done else ''}"), error.exit_code
    return safe_message(f"{call.name}: {several(done) or 'nothing had to change'}"), 0


def _targets(app: Application, context: AppContext, call: ActionCall) -> list[Manifest]:
    tree = Tree(app, context).read(also=(each.key for each in app.status.resources if call.on.admits(each.key)))
    found = chosen(tree, call.on, app.name)
    if len(found) > 1 and not call.all_matches:
        names = several([str(each.key) for each in found])
        raise InputError(f"{len(found)} objects match, so name one, or ask for all: {names}")
    return [each.manifest for each in found if each.manifest]


def _run(call: ActionCall, obj: Manifest, session: Session) -> list[str]:
    """Returns what was written, in words. A controller may write the object meanwhile, and then it is read again."""
    context, key, done = session.context, ObjectKey.of(obj), []
    for _ in range(CONFLICT_TRIES):
        effects = actions.effects(call.name, obj, call.parameters, context.settings, session.ports.now())
        for written in (key, *map(ObjectKey.of, effects.created)):
            if reason := context.off_limits(written):
                raise InputError(f"{written}: {reason}")
        try:
            done += [f"changed {key}"] if effects.changed and _update(obj, effects.changed, session) else []
        except Conflict:
            if (latest := context.cluster.api.get(key, version_of(obj))) is None or _uid(latest) != _uid(obj):
                break
            obj = latest
        except ApiError as error:
            raise _without_values(error, obj) from None
        else:
            return [*done, *(f"created {_create(each, obj, session)}" for each in effects.created)]
    raise InputError(f"{key} kept changing, so {call.name} was not run on it")


def _update(obj: Manifest, changed: Manifest, session: Session) -> bool:
    api, key = session.context.cluster.api, ObjectKey.of(obj)
    session.ports.lease.check()
    stored = api.replace(changed, validate=False, manager=MANAGER)
    status = changed.get("status")
    if status != obj.get("status") and status != stored.get("status"):  # It is a subresource, and was left out.
        patch = [{"op": "add", "path": "/status", "value": status or {}}]
        stored = api.patch(key, patch, version=version_of(obj), subresource="status", manager=MANAGER)
    return bool(stored["metadata"]["resourceVersion"] != obj["metadata"]["resourceVersion"])


def _create(manifest: Manifest, source: Manifest, session: Session) -> ObjectKey:
    session.ports.lease.check()
    try:
        return ObjectKey.of(session.context.cluster.api.create(manifest, validate=False, manager=MANAGER))
    except ApiError as error:
        raise _without_values(error, source, manifest) from None


def _without_values(error: ApiError, *objects: Manifest) -> ApiError:
    is_secret = any(ObjectKey.of(each).is_secret or mark_of(each) for each in objects)
    return ApiError(error.status, error.reason, f"the server refused it ({error.reason})") if is_secret else error


def _uid(manifest: Manifest) -> str:
    return str(manifest["metadata"]["uid"])
