"""For a worker's `--include`: a control command that blocks the loop that fetches tasks, until a file exists."""

import os
import time

from celery.worker.control import control_command


@control_command()
def wedge(_state, until):
    while not os.path.exists(until):
        time.sleep(0.05)
