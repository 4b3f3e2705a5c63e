"""What a commit to a crowded repository, a prune and a wide wave cost, as the API server's audit log has it."""

from itertools import pairwise

import pytest

from reconciler.store.queueing import MOST_URGENT_REFRESHES
from tests.support.clusters import register
from tests.support.events import Webhook, is_idle
from tests.support.manifests import config_map, service, wave
from tests.support.stack import Stack
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def stack(control_plane, cluster, tmp_path_factory):
    with Stack(control_plane, cluster, tmp_path_factory.mktemp("stack")) as own:
        yield own.start_roles()


def requests(stack, namespace, since=0):
    return [each for each in stack.audit()[since:] if each["objectRef"].get("namespace") == namespace]


def test_the_app_that_a_commit_changed_goes_before_those_that_only_get_its_hash(stack, repo):
    count, namespace, webhook = MOST_URGENT_REFRESHES + 10, stack.new_namespace(), Webhook(stack)
    repo.commit({f"{number}/a.yaml": config_map(f"a{number}") for number in range(count)})
    apps = [stack.add_app(repo, str(number), namespace=namespace, automated={}) for number in range(count)]
    for app in apps:
        app.wait()

    for number, ask in ((40, apps[0].refresh), (50, lambda: webhook.push(repo.url))):
        wait_until(lambda: all(is_idle(stack, app) for app in apps))
        commit, before = repo.commit({f"{number}/a.yaml": config_map(f"a{number}", "two")}), len(stack.audit())
        ask()
        wait_until(lambda commit=commit: {each.revision for each in stack.store.summaries.all()} == {commit})

        def reconciled(before=before):
            reads = (each for each in requests(stack, stack.namespace, before) if each["verb"] == "get")
            refs = (each["objectRef"] for each in reads)
            return list(dict.fromkeys(ref["name"] for ref in refs if ref["resource"] == "applications"))

        wait_until(lambda: len(reconciled()) == count)
        assert apps[number].value(f"a{number}") == "two"
        assert reconciled().index(apps[number].name) < 12  # One task's worth of threads, and the webhook's scouts.
    for app in apps:
        app.delete()


def test_only_a_workers_first_prune_lists_the_other_apps(stack, repo):
    repo.commit({f"app/{name}.yaml": config_map(name) for name in "abcdefgh"})
    app = stack.add_app(repo, automated={"prune": True})
    app.wait()

    def lists_for(name):
        before = len(stack.audit())
        repo.commit({f"app/{name}.yaml": None})
        app.refresh()
        wait_until(lambda: not app.value(name) and app.wait() and is_idle(stack, app))
        lists = (each for each in requests(stack, stack.namespace, before) if each["verb"] == "list")
        return sum(each["objectRef"]["resource"] == "applications" for each in lists)

    lists_for("a")
    # A busy machine may outlast the few seconds for which a write vouches for the watch.
    assert 0 in map(lists_for, "bcd")


@pytest.mark.parametrize(("annotations", "overlaps"), [({}, True), ({"gitops-reconciler/concurrency": "4"}, False)])
def test_a_waves_objects_of_one_kind_are_applied_together(stack, control_plane, repo, annotations, overlaps):
    accounts = [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": f"a{n}"}} for n in range(30)]
    maps, late = [config_map(f"b{n}") for n in range(40)], [config_map(f"c{n}", annotations=wave(1)) for n in range(20)]
    objects = [*late, *maps, *accounts, *(service(f"d{n}") for n in range(5))]
    repo.commit({"app/all.yaml": objects})
    with register(stack, control_plane, annotations=annotations) as remote:
        app = stack.add_app(repo, destination={"name": remote.name})
        assert app.sync().ok

        def applies():
            sent = (each for each in requests(stack, app.namespace) if each["verb"] == "patch")
            found = [each for each in sent if "dryRun" not in each["requestURI"]]
            assert len(found) == len(objects)
            return sorted(found, key=lambda each: each["requestReceivedTimestamp"])

        names = [(each["objectRef"]["name"], each) for each in wait_until(applies)]
        results = [each["name"] for each in app.operation["syncResult"]["resources"]]
        app.delete()

    assert "".join(name[0] for name, _ in names) == "a" * 30 + "b" * 40 + "d" * 5 + "c" * 20
    assert results == sorted(results, key=lambda name: ("abdc".index(name[0]), name))
    # The server stamps a request's end only after it has answered, so an overlap takes three.
    spans = [(name[0], each["requestReceivedTimestamp"], each["stageTimestamp"]) for name, each in names]
    crowded = {first[0] for (first, _), (_, third) in pairwise(pairwise(spans)) if third[1] < first[2]}
    assert ({"a", "b", "c"} <= crowded) == overlaps
