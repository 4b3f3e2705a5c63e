"""Helpers for tests of the watcher and the webhook."""

import hashlib
import hmac
import http.client
import json
import re

from reconciler.store.keys import PREFIX
from tests.support.waiting import wait_until


def watch_lease(stack, app):
    cluster = stack.store.redis.hget(f"{PREFIX}watch:{app.name}", "cluster")
    return stack.store.redis.hgetall(f"{PREFIX}watch-lease:{cluster}")


def trusted(stack, app):
    """The kinds, as `group/Kind:namespace`, that are trusted on the app's cluster."""
    return set(json.loads(watch_lease(stack, app).get("trust", "{}")))


def wait_until_watched(stack, app):
    """Until the app is idle, and a trusted watch agrees with its last reconcile on every object."""
    redis = stack.store.redis

    def watched():
        was_idle = is_idle(stack, app)  # Or the objects read next could be those of before a running reconcile.
        fields, kinds = redis.hgetall(f"{PREFIX}watch:{app.name}"), trusted(stack, app)
        objects = {name: text.split(" ") for name, text in fields.items() if "/" in name}
        for name, (seen, live) in objects.items():
            assert seen in (live, live[:1]), objects
            assert {name.partition(":")[0] + ":", name.rpartition("/")[0]} & kinds, kinds
        return objects and was_idle and is_idle(stack, app)

    wait_until(watched, what=f"{app.name} to be watched")


def is_idle(stack, app):
    pipeline = stack.store.redis.pipeline()
    return not any(pipeline.exists(f"{PREFIX}lock:{app.name}").hexists(f"{PREFIX}app:{app.name}", "lane").execute())


def last_trigger(stack, app):
    return stack.store.redis.hget(f"{PREFIX}app:{app.name}", "noted_at")


def signature(secret, body):
    return hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


class Webhook:
    """A webhook process on a port of its own."""

    def __init__(self, stack, env=None):
        self.process = stack.start("webhook", "--port=0", env=env)
        self.process.wait_ready(lambda: "webhook listening" in self.process.log.read_text())
        self.port = int(re.search(r"http://127\.0\.0\.1:(\d+)/api/webhook", self.process.log.read_text())[1])

    def post(self, headers, body=b"", *, method="POST", path="/api/webhook"):
        """The reply's status."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, headers)
            return connection.getresponse().status
        finally:
            connection.close()

    def push(self, url, ref="refs/heads/main", secret=None):
        """As GitHub would."""
        body = json.dumps({"ref": ref, "repository": {"html_url": url, "default_branch": "main"}}).encode()
        signed = {"X-Hub-Signature-256": f"sha256={signature(secret, body)}"} if secret else {}
        return self.post({"X-GitHub-Event": "push", **signed}, body)
