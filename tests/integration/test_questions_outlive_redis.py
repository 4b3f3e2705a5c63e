"""A worker that loses Redis while it answers a question reports no fault of its own."""

import json
import os
import subprocess
import sys

from reconciler.sandbox.ports import free_port

ASK = "from workers.tasks import query; print(query('list', '', {'selection': {}}, 'inbox'))"
ASK_AS_REDIS_RETURNS = f"""
import json
from reconciler.store.inboxes import Inboxes
Inboxes.send = lambda self, inbox, reply: print(json.dumps(reply))
{ASK}
"""


def worker_says(program, control_plane):
    env = {"KUBECONFIG": str(control_plane.kubeconfig), "RECONCILER_REDIS_URL": f"redis://127.0.0.1:{free_port()}/0"}
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_task_ends_without_raising(control_plane):
    assert worker_says(ASK, control_plane) == ["all apps: stopped: Redis is unreachable"]


def test_the_script_is_told_the_cause(control_plane):
    reply = json.loads(worker_says(ASK_AS_REDIS_RETURNS, control_plane)[0])
    assert (reply["type"], "lost Redis" in reply["error"]) == ("Unreachable", True)
