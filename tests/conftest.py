"""Servers start on first use, once for each pytest process. Modules in support/fixtures/ add more fixtures."""

import gc
import logging
import os
import shutil
import signal
import tempfile
import uuid
from http.server import HTTPServer
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from reconciler.config import cache_dir
from reconciler.sandbox.ports import free_port
from tests.support.kubectl import Kubectl
from tests.support.repos import GitRepo

pytest_plugins = [
    f"tests.support.fixtures.{module.stem}"
    for module in sorted((Path(__file__).parent / "support" / "fixtures").glob("[!_]*.py"))
]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=20)
settings.load_profile("seeded")

# Fixtures that start a server, or lead to one. Every program of the sandbox comes by way of `tools_cache`.
SERVERS = {"tools_cache", "serving", "registry", "silent_server", "dripping"}
# These files wait out faults, or take a minute of CPU. The longest come first, so that none is left to run on alone.
SLOW = (
    "chaos",
    "outages_and_probes",
    "access",
    "maintenance",
    "operations",
    "moving_from_argocd",
    "going_back",
    "incidents",
    "set_deletions",
    "file_commands",
    "watcher",
    "apps_at_rest",
    "gate_over_random_fleets",
    "applicationsets",
    "clusters",
    "unwell_apps",
    "argocd_cache",
    "chart",
    "outage_news",
    "cluster_isolation",
    "demo",
    "generated_passwords",
    "source_limits",
    "large_applications",
    "rollouts",
    "flower_start",
    "lost_route",
    "upgrade",
    "rolling_upgrade",
    "up",
    "tutorial",
)

# Kept in the environment, because xdist's workers start with the guarded one.
TOOLS_CACHE = Path(os.environ.setdefault("TEST_TOOLS_CACHE_DIR", str(cache_dir())))


def pytest_configure(config):
    """Keep every test, and every process it starts, away from the user's own cluster, Redis and cache."""
    # A shell ignores SIGINT in a background job, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A handler can outlive its test, and would print into the output that a later one checks.
    HTTPServer.handle_error = lambda *_: logging.getLogger(__name__).debug("a request failed", exc_info=True)
    scratch = Path(tempfile.mkdtemp(prefix="reconciler-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    for name in list(os.environ):
        if name.startswith(("RECONCILER_", "KUBERNETES_SERVICE_", "CELERY_", "FLOWER_")):
            del os.environ[name]
    os.environ["KUBECONFIG"] = str(scratch / "no-kubeconfig")
    os.environ["RECONCILER_CACHE_DIR"] = str(scratch)
    os.environ["RECONCILER_REDIS_URL"] = f"redis://127.0.0.1:{free_port()}/0"  # reserved, and nothing listens
    (TOOLS_CACHE / "tools").mkdir(parents=True, exist_ok=True)
    (scratch / "tools").symlink_to(TOOLS_CACHE / "tools")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays to the end, and the collector would go through it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SERVERS.intersection(item.fixturenames):
            item.add_marker("server")
        if item.path.stem.removeprefix("test_") in SLOW:
            item.add_marker("slow")
    yield
    on_servers = {item.path for item in items if item.get_closest_marker("server")}

    def turn(item):
        name, folder = item.path.stem.removeprefix("test_"), item.path.parent.name
        place = SLOW.index(name) if name in SLOW else len(SLOW)
        return place, folder != "e2e", item.path not in on_servers, -item.path.stat().st_size

    items.sort(key=turn)


@pytest.fixture(scope="session")
def tools_cache():
    """The real cache directory, for `ensure_packages`."""
    return TOOLS_CACHE


@pytest.fixture(scope="session")
def tools(tools_cache):
    from reconciler.sandbox.tools import ensure_tools

    return ensure_tools(tools_cache)


@pytest.fixture(scope="session")
def control_plane(tools, tmp_path_factory):
    from reconciler.sandbox.control_plane import ControlPlane

    with ControlPlane(tmp_path_factory.mktemp("control-plane"), tools, audit_log=True) as plane:
        yield plane
    shutil.rmtree(plane.workdir / "etcd")  # large, while the logs beside it explain failures


@pytest.fixture(scope="session")
def redis_server(tools, tmp_path_factory):
    from reconciler.sandbox.redis_server import RedisServer

    with RedisServer(tmp_path_factory.mktemp("redis"), tools) as server:
        yield server


@pytest.fixture(scope="session")
def cluster(control_plane):
    from reconciler.cluster.api import Cluster
    from reconciler.cluster.connection import Connection

    return Cluster(Connection.from_kubeconfig(control_plane.kubeconfig))


@pytest.fixture(scope="session")
def kubectl(control_plane):
    return Kubectl(control_plane)


@pytest.fixture
def namespace(kubectl):
    name = f"test-{uuid.uuid4().hex[:8]}"
    kubectl("create", "namespace", name)
    return name


@pytest.fixture
def repo(tmp_path_factory):
    return GitRepo(tmp_path_factory.mktemp("repo"))
