"""Each patch in reconciler/compat/ does its job on the installed library, and no other module has one."""

import ast
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import redis
from celery.worker.consumer import Events as EventsStep
from kombu.exceptions import OperationalError

from reconciler.compat.celery import BatchingConsumer, ElasticPool, lend_slots
from reconciler.sandbox.ports import free_port
from reconciler.sandbox.redis_server import RedisServer
from reconciler.store.broker import Lane, Message, celery_app, publish
from reconciler.store.connection import REDIS_ERRORS, connect, explain

ROOT = Path(__file__).parents[2]
OURS = ("reconciler", "workers", "beat_schedule")
MESSAGE = Message("shop", Lane.POLLS.queue(), "poll", "1")


@pytest.fixture
def server(tools, tmp_path):
    with RedisServer(tmp_path, tools) as server:
        yield server


def test_one_refused_write_ends_every_connection_to_a_demoted_master(server):
    writer, listener = connect(server.url), connect(server.url).pubsub()
    listener.subscribe("events")
    publish(celery_app(server.url), [MESSAGE])
    before = {client["id"] for client in writer.client_list()}
    writer.replicaof("127.0.0.1", free_port())

    with pytest.raises(redis.ConnectionError, match="replica"):
        writer.set("a", 1)

    assert len(before) >= 3 and not before & {client["id"] for client in writer.client_list()}


def test_celery_waits_for_a_full_redis_as_for_one_that_is_away(server):
    celery = celery_app(server.url)
    publish(celery, [MESSAGE])
    connect(server.url).config_set("maxmemory", 1)

    with pytest.raises(REDIS_ERRORS) as in_use:
        publish(celery, [MESSAGE])
    with pytest.raises(OperationalError) as new, celery.connection() as connection:
        connection.ensure_connection(max_retries=0)

    assert "maxmemory" in explain(in_use.value) and explain(new.value) == explain(in_use.value)


@pytest.mark.parametrize("store", ["fakeredis"], indirect=True)
def test_a_closed_channel_raises_what_a_worker_survives(store):
    with store.queueing.celery.connection() as connection:
        channel = connection.channel()
    with pytest.raises(connection.connection_errors):
        channel.pool  # noqa: B018


def test_a_login_outlasts_the_first_sentinel_and_is_never_reported(monkeypatch):
    monkeypatch.setenv("RECONCILER_REDIS_SENTINEL_PASSWORD", "planted")
    celery = celery_app(f"redis+sentinel://:planted@127.0.0.1:{free_port()},127.0.0.1:{free_port()}/main/0")
    with celery.pool.acquire() as pooled:
        for connection in (celery.connection(), pooled):
            connection.switch(connection.alt[1])
            assert connection.password == "planted" and "planted" not in str(connection.info())


def test_clients_that_verify_differently_share_no_pool():
    url = f"rediss://127.0.0.1:{free_port()}"
    assert celery_app(url).pool is celery_app(url).pool is not celery_app(f"{url}?ssl_cert_reqs=none").pool


def test_the_pauses_between_tries_to_connect_stay_short(monkeypatch):
    monkeypatch.setattr("kombu.utils.functional.sleep", lambda _: None)
    pauses = []
    with pytest.raises(OperationalError):
        connection = celery_app(f"redis://127.0.0.1:{free_port()}").connection()
        connection.ensure_connection(lambda _, pause: pauses.append(pause), max_retries=8)
    assert len(pauses) == 8 and max(pauses) <= 4


def test_stalled_tasks_leave_their_slots_to_others():
    pool, everyone = ElasticPool(1, app=celery_app(f"redis://127.0.0.1:{free_port()}")), threading.Barrier(3)
    hub, qos = SimpleNamespace(call_soon=lambda _: None), SimpleNamespace(value=1)
    lend_slots(SimpleNamespace(pool=pool, hub=hub, qos=qos, initial_prefetch_count=1), 2)
    for _ in range(2):
        pool.on_apply(everyone.wait, (30,), {}, callback=lambda _: None)

    everyone.wait(30)
    assert qos.value == 3


def test_a_busy_worker_sends_its_events_in_batches():
    timers, flushed = [], []
    consumer = BatchingConsumer.__new__(BatchingConsumer)
    consumer.event_dispatcher = SimpleNamespace(flush=lambda: flushed.append(1))
    consumer.hub = SimpleNamespace(call_soon=lambda call: call(), call_later=lambda _, call: timers.append(call))
    for _ in range(1000):
        consumer.on_send_event_buffered()
    timers[0]()

    assert len(timers) < 100 and flushed and "on_send_event_buffered" in EventsStep.start.__code__.co_names


def test_a_message_in_hand_is_not_copied_to_redis_and_is_put_back_on_closing(server):
    celery, client = celery_app(server.url), connect(server.url)
    publish(celery, [MESSAGE])
    with celery.connection() as connection:
        assert connection.SimpleQueue(celery.amqp.queues[MESSAGE.queue]).get(timeout=30)
        assert not client.exists("unacked", MESSAGE.queue)
    assert client.llen(MESSAGE.queue) == 1


def test_flower_still_has_what_we_replace(monkeypatch):
    import flower.command
    import flower.events
    import flower.urls
    import flower.views
    from flower.views import tasks
    from tornado.web import url

    from reconciler.compat import flower as patches

    # These fail if the name is gone, and put back what the patches replace.
    monkeypatch.setattr(flower.command, "Flower", flower.command.Flower)
    monkeypatch.setattr(flower.events, "EventReceiver", flower.events.EventReceiver)
    monkeypatch.setattr(flower.views, "Broker", flower.views.Broker)
    monkeypatch.setattr(flower.urls, "handlers", list(flower.urls.handlers))
    monkeypatch.setattr(patches, "TASK_COLUMNS", dict(tasks.TASK_COLUMNS))

    assert [patches.serve_with(dict), patches.serve_with(dict)] == [True, False]
    patches.mount([ours := url("/tasks", tasks.TasksView)], {"app": "App"})
    assert [route for route in flower.urls.handlers if isinstance(route, url) and route.regex == ours.regex] == [ours]

    patches.read_queues_with(ours)
    assert flower.views.Broker("redis://") is ours and "Broker" in flower.views.BaseHandler.get_broker.__code__.co_names

    def fail_once(on_error):
        on_error(errors := ConnectionError(), 1)
        raise errors

    patches.keep_listening((seen := []).append)
    with pytest.raises(ConnectionError) as failure:
        flower.events.EventReceiver(SimpleNamespace(ensure_connection=fail_once))
    assert seen == [failure.value] and "EventReceiver" in flower.events.Events.run.__code__.co_names


def test_flower_hands_us_its_events_its_workers_reports_and_its_tabs():
    import flower
    from flower.events import Events

    from reconciler.compat import flower as patches

    loop, seen = SimpleNamespace(add_callback=lambda call, *args: call(*args)), []
    events = Events(None, loop, max_tasks_in_memory=1)
    patches.record_events_with(events, lambda state, event: seen.append((state, event)))
    events.on_event({})
    assert seen == [(events.state, {})] and "on_event" in Events.run.__code__.co_names

    answers = SimpleNamespace(conf=lambda: {"worker": "planted"})
    celery = SimpleNamespace(control=SimpleNamespace(inspect=lambda **_: answers))
    inspector = patches.FilteringInspector(lambda _: "masked", loop, celery, 1)
    inspector._inspect("conf", None)
    assert inspector.workers["worker"]["conf"] == "masked"

    templates = patches.TemplatesWithTabs(str(Path(flower.__file__).parent / "templates"), {"apps": "Our apps"})
    assert "Our apps" in templates.load("navbar.html").code


def patches_in(source):
    """What a module assigns to in another library, and the private names of one that it uses or overrides."""
    nodes, foreign = list(ast.walk(ast.parse(source))), set()
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            package = (getattr(node, "module", None) or alias.name).partition(".")[0]
            if package not in (*OURS, *sys.stdlib_module_names):
                foreign.add((alias.asname or alias.name).partition(".")[0])

    def is_foreign(node):
        return is_foreign(node.value) if isinstance(node, ast.Attribute) else getattr(node, "id", "") in foreign

    for node in nodes:
        if isinstance(node, ast.Attribute):
            is_private = node.attr.startswith("_") and not node.attr.startswith("__")
            if is_foreign(node.value) and (is_private or isinstance(node.ctx, ast.Store)):
                yield ast.unparse(node)
        elif isinstance(node, ast.ClassDef) and any(map(is_foreign, node.bases)):
            # A private method that the class never calls is there for its base to call.
            used = {each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute) and not _is_super(each)}
            methods = (each.name for each in node.body if isinstance(each, ast.FunctionDef) and not each.decorator_list)
            yield from (name for name in methods if name[0] == "_" != name[1] and name not in used)


def _is_super(attribute):
    return ast.unparse(attribute.value) == "super()"


def test_no_patch_stands_anywhere_else():
    sample = "import lib\nlib.a.b = lib._c\nclass D(lib.D):\n  def _e(self): super()._e()"
    assert sorted(patches_in(sample)) == ["_e", "lib._c", "lib.a.b"]

    files = (file for package in OURS for file in (ROOT / package).rglob("*.py") if file.parent.name != "compat")
    assert [(file.name, patch) for file in files for patch in patches_in(file.read_text())] == []


def test_structlog_loads_without_rich_and_leaves_it_importable():
    program = (
        "import sys; from reconciler.compat.structlog import import_without_rich; import_without_rich(); "
        "assert 'structlog' in sys.modules and 'rich' not in sys.modules; import rich.table"
    )
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
