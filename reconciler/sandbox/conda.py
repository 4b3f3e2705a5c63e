"""Installs conda match specs into a prefix, and prints why if it cannot.

It is a process of its own that skips Python's shutdown, which rattler's threads can crash.
"""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import rattler

TIMEOUT_SECONDS = 1800


async def _solve_and_link(prefix: Path, specs: Sequence[str]) -> None:
    downloads = prefix.parent / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=True)


if __name__ == "__main__":
    try:
        asyncio.run(asyncio.wait_for(_solve_and_link(Path(sys.argv[1]), sys.argv[2:]), TIMEOUT_SECONDS))
    except KeyboardInterrupt:
        os._exit(130)
    except Exception as error:  # rattler's errors share no base class
        print(str(error) or "timed out", flush=True)
        os._exit(1)
    os._exit(0)
