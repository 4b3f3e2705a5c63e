"""A Celery app whose one task moves only when a test tells it to, so that each step can be seen in Flower."""

import os

import redis
from celery import Celery

from workers.flower.launch import prepare_if_flower

URL = os.environ["RECONCILER_REDIS_URL"]

app = Celery("stepping", broker=URL)
app.conf.update(worker_send_task_events=True, setting_that_celery_does_not_mask=[URL, f"redis://h?password={URL}"])
prepare_if_flower()


@app.task(bind=True, name="step")
def step(self, app, reason):
    with redis.Redis.from_url(URL, decode_responses=True, socket_timeout=None) as orders:
        while True:
            verb, _, text = orders.blpop(f"orders:{app}")[1].partition(" ")
            if verb == "return":
                return text
            if verb == "raise":
                raise RuntimeError(text)
            self.send_event("task-progress", result=text)
