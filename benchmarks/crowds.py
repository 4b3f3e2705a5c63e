"""Work for one app that should not grow with what is around it: other apps, or a repository's tags."""

from statistics import median

from benchmarks import workload
from benchmarks.figures import Figure
from benchmarks.rig import sandbox
from tests.support.manifests import config_map
from tests.support.repos import GitRepo

TAGS = 10_000
ROUNDS = 3


def prune(scratch, count):
    """Bytes read for one app's commit, among a tenth of the others and then all. They share its namespace.

    The others are Healthy and polling is off, so that they read nothing themselves. Watches are not counted: they carry
    each write once. The largest prune is a worker's first, which lists the apps.
    """
    others, own = workload.commit(GitRepo(scratch / "others"), count), GitRepo(scratch / "own")
    spares = [f"spare-{number}" for number in range(2 * ROUNDS)]
    own.commit({f"apps/own/{name}.yaml": config_map(name) for name in ("kept", *spares)})
    with sandbox() as rig:
        rig.install(own, 0, interval="0")
        # A deletion in the foreground would wait for the garbage collector, which is a controller.
        rig.add_apps(rig.stack, own, ["own"], options=["PrunePropagationPolicy=background"])
        app, names = rig.apps[0], workload.names(count)
        rig.first_sync()

        def read_for(files):
            """kB from the API server, and from Redis."""
            commit, before = own.commit(files), _sent(rig)
            app.refresh()
            rig.until_all(f'"revision":"{commit}"', [app])
            rig.until_all('"sync":"Synced"', [app])
            rig.settle()
            return [(after - earlier) / 1000 for after, earlier in zip(_sent(rig), before, strict=True)]

        for added in (names[: count // 10], names[count // 10 :]):
            rig.add_apps(rig.stack, others, added)
            rig.until_all('"sync":"Synced"')
            rig.make_healthy()
            edits, prunes = [], []
            for _ in range(ROUNDS):
                spare = spares.pop()
                edits.append(read_for({"apps/own/kept.yaml": config_map("kept", spare)}))
                prunes.append(read_for({f"apps/own/{spare}.yaml": None}))
                assert app.value("kept") == spare and not app.live("ConfigMap", spare), "the commits were not synced"
            among = f"among {len(rig.apps) - 1} other apps"
            for column, source in enumerate(("the API server", "Redis")):
                edit, read = median(each[column] for each in edits), [each[column] for each in prunes]
                yield Figure(f"One prune {among}: read from {source}", median(read), "kB", edit, "an edit")
                yield Figure(f"The largest of {ROUNDS} prunes {among}: from {source}", max(read), "kB", edit, "an edit")


def _sent(rig):
    """Bytes so far from the API server and from Redis. The Events of earlier syncs may still be on their way."""
    sizes = rig.server_metric("apiserver_response_sizes_sum")
    from_server = sum(size for (_, resource), size in sizes.items() if resource != "events")
    return from_server, rig.stack.store.redis.info("stats")["total_net_output_bytes"]


def tags(scratch, count):
    """The worker's CPU for a refresh of apps that follow a constraint, against the same apps naming the tag."""
    repo, names = workload.commit(GitRepo(scratch / "repo"), count), workload.names(count)
    head = repo.git("rev-parse", "HEAD")
    versions = [f"v1.{number // 100}.{number % 100}" for number in range(TAGS)]
    (repo.path / ".git/packed-refs").write_text("".join(f"{head} refs/tags/{each}\n" for each in sorted(versions)))
    with sandbox() as rig:
        rig.install(repo, count, interval="0", revision=versions[-1])
        rig.first_sync()
        rig.make_healthy()

        def refresh():
            before = rig.cpu()
            assert all(each.ok for each in rig.stack.client.refresh_many(names).wait()), "a refresh failed"
            return 1000 * (rig.cpu() - before)["worker"] / count

        named = median(refresh() for _ in range(ROUNDS))
        for app in rig.apps:
            app.patch({"spec": {"source": {"targetRevision": "1.x"}}})
        refresh()
        rig.settle()
        matched = median(refresh() for _ in range(ROUNDS))
        yield Figure(f"A constraint among {TAGS:,} tags: worker CPU", matched, "ms/app", named, "a tag by name")
