"""Programs from conda-forge, installed once into the cache directory. Once there, they need no network."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from reconciler.errors import Unreachable

REDIS = "redis-server==8.8.0"
SANDBOX_PACKAGES = (
    "etcd==3.4.16",
    "kubernetes-client==1.34.3",
    "kubernetes-helm==4.2.0",
    "kubernetes-server==1.34.3",
    "kustomize==5.8.1",
    REDIS,
)


def ensure_tools(cache_dir: Path) -> Path:
    """The directory of etcd, kube-apiserver, kube-controller-manager, redis-server, kubectl, helm and kustomize."""
    return ensure_packages(cache_dir, "sandbox", SANDBOX_PACKAGES)


def ensure_redis(cache_dir: Path) -> Path:
    """A directory that holds redis-server. Fetches only Redis, and nothing if the sandbox is installed."""
    sandbox = _prefix(cache_dir, "sandbox", SANDBOX_PACKAGES)
    return sandbox / "bin" if _marker(sandbox).exists() else ensure_packages(cache_dir, "redis", [REDIS])


def ensure_packages(cache_dir: Path, name: str, specs: Sequence[str]) -> Path:
    """Install conda match specs into a prefix of their own, and return its `bin` directory."""
    prefix = _prefix(cache_dir, name, specs)
    if not _marker(prefix).exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _marker(prefix).exists():
                _install(prefix, specs)
    return prefix / "bin"


def _prefix(cache_dir: Path, name: str, specs: Sequence[str]) -> Path:
    digest = hashlib.sha256("\n".join(sorted(specs)).encode()).hexdigest()[:8]
    # Resolved, because conda packages embed their prefix and `tools` may be a link to a shared directory.
    return (cache_dir / "tools").resolve() / f"{name}-{digest}"


def _marker(prefix: Path) -> Path:
    return prefix / ".complete"


def _install(prefix: Path, specs: Sequence[str]) -> None:
    print(f"Fetching {', '.join(specs)} from conda-forge into {prefix} (once)", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
    command = [sys.executable, "-P", "-m", "reconciler.sandbox.conda", str(prefix), *specs]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        why = done.stdout.strip() or f"the installer ended with code {done.returncode}"
        raise Unreachable(f"cannot install {', '.join(specs)} from conda-forge: {why}")
    _marker(prefix).touch()
