"""What a fleet costs while nothing happens, before and after its optional parts have been used."""

import time

from benchmarks import workload
from benchmarks.figures import Figure
from benchmarks.rig import LONGEST_WAIT, sandbox
from reconciler.sandbox.ports import free_port, is_listening
from reconciler.store import records
from tests.support.oidc import CLIENT_SECRET, Provider
from tests.support.repos import GitRepo
from tests.support.server import Server, put, set_policy
from tests.support.waiting import wait_until

WINDOW_SECONDS = 60


def idle(scratch, count):
    """Polling is off: `bounds` has the cost of a poll, and their number in a minute would vary by chance."""
    repo = workload.commit(GitRepo(scratch / "repo"), count)
    with sandbox() as rig:
        # A deletion in the foreground would wait for the garbage collector, which is a controller.
        rig.install(repo, count, interval="0", options=["PrunePropagationPolicy=background"])
        rig.first_sync()
        rig.make_healthy()
        before = _each_minute(rig)
        _prune_one(rig, repo)
        _ask_for_a_tree_with_sign_in(rig)
        after = _each_minute(rig)
        for name, unit in sorted(after.keys() | before.keys()):
            found, earlier = after.get((name, unit), 0), before.get((name, unit), 0)
            yield Figure(f"Idle after a prune, a sign-in and a tree: {name}", found, unit, earlier, "before")


def _prune_one(rig, repo):
    app = rig.apps[0]
    commit = repo.commit({f"apps/{app.name}/service.yaml": None})
    app.refresh()
    rig.until_all(f'"revision":"{commit}"')
    rig.until_all('"sync":"Synced"')
    assert not app.live("Service", app.name), "nothing was pruned"


def _ask_for_a_tree_with_sign_in(rig):
    stack, port = rig.stack, free_port()
    url = f"http://127.0.0.1:{port}"
    provider, server = Provider(stack, f"{url}/auth/callback"), Server(stack)
    put(stack, "ConfigMap", "argocd-cm", {"oidc.config": provider.config})
    put(stack, "Secret", "argocd-secret", {"oidc.clientSecret": CLIENT_SECRET})
    set_policy(stack, "g, platform, role:admin")
    env = {"RECONCILER_SIGN_IN_SERVER": server.url, "RECONCILER_PAGES_URL": url}
    rig.roles |= {"server": server.process, "flower": stack.start("flower", f"--port={port}", env=env)}
    rig.roles["flower"].wait_ready(lambda: is_listening(port))
    assert server.client(provider.token("1", groups=["platform"])).resources(rig.apps[0].name), "the tree is empty"


def _each_minute(rig):
    """By what is counted and its unit."""
    wait_until(lambda: not rig.stack.store.redis.exists(records.WAITING), LONGEST_WAIT, "the Events to be written")
    rig.settle()
    requests, commands, cpu = rig.requests(), rig.redis_commands(), rig.cpu()
    time.sleep(WINDOW_SECONDS)
    cpu, commands, requests = rig.cpu() - cpu, rig.redis_commands() - commands, rig.requests() - requests
    totals = {
        ("requests", "/min"): requests.total(),
        **{(f"requests to {verb} {resource}", "/min"): made for (verb, resource), made in requests.items()},
        ("Redis commands", "/min"): commands.total(),
        **{(f"CPU of {program}", "s/min"): seconds for program, seconds in cpu.items()},
    }
    return {what: total * 60 / WINDOW_SECONDS for what, total in totals.items()}
