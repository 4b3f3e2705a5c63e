"""`make chaos`. Exits 1 if anything was found."""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from reconciler.config import cache_dir
from reconciler.sandbox.tools import ensure_tools
from tests.chaos.faults import NAMES
from tests.chaos.fleet import running_fleet
from tests.chaos.run import run

SHOWN = 5


def main():
    options = _options()
    tools = ensure_tools(cache_dir())
    # The user's own cluster, Redis and settings must play no part.
    for name in list(os.environ):
        if name.startswith(("RECONCILER_", "KUBE", "CELERY_", "FLOWER_")):
            del os.environ[name]
    workdir = Path(tempfile.mkdtemp(prefix="reconciler-chaos-"))
    os.environ |= {"KUBECONFIG": str(workdir / "no-kubeconfig"), "RECONCILER_CACHE_DIR": str(workdir)}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _say(f"seed {options.seed}, logs in {workdir}")
    with running_fleet(workdir, tools) as fleet:
        if options.no_lock:
            fleet.disable_lock()
        report = run(
            fleet, seed=options.seed, seconds=options.seconds, faults=options.faults, settle=options.settle, say=_say
        )
    print(f"\n{len(report.faults)} faults, {sum(mid_sync for _, mid_sync in report.faults)} of them in mid-sync")
    print(", ".join(f"{count} {what}" for what, count in report.counts.items()), end="\n\n")
    for name, found in report.findings.items():
        print(f"{name.replace('_', ' '):26}{len(found) or 'none'}")
        print("".join(f"    {text}\n" for text in found[:SHOWN]), end="")
    if report.broken or options.keep:
        print(f"\nSeed {options.seed}. The roles' logs and the audit logs are in {workdir}")
    else:
        shutil.rmtree(workdir)
    return 1 if report.broken else 0


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description="Inflict faults on a throwaway fleet.")
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(10**6), help="fixes the choices, though not their timing")
    add("--seconds", type=float, default=180, help="how long faults go on; each comes at least once (default 180)")
    add("--faults", nargs="*", choices=NAMES, default=NAMES, metavar="NAME", help=f"only these: {', '.join(NAMES)}")
    add("--settle", type=float, default=180, help="seconds that the apps get to converge (default 180)")
    add("--no-lock", action="store_true", help="disable the lock, to see the checker fail")
    add("--keep", action="store_true", help="keep the logs of a run that found nothing")
    return parser.parse_args()


def _say(text):
    print(time.strftime("%H:%M:%S"), text, flush=True)


if __name__ == "__main__":
    sys.exit(main())
