"""Settings of one process, from its environment. Settings of the installation are in `argocd-cm`."""

import os
from dataclasses import dataclass
from pathlib import Path

from reconciler.errors import InputError

DEFAULT_REDIS_URL = "redis://127.0.0.1:6379/0"


@dataclass(frozen=True, kw_only=True)
class Config:
    redis_url: str
    namespace: str
    cache_dir: Path
    # Patterns for the namespaces, beside our own, whose Applications we handle.
    application_namespaces: tuple[str, ...] = ()
    allow_file_repos: bool = True
    cluster_timeout: float = 15.0
    lease_seconds: float = 15.0

    @classmethod
    def from_env(cls) -> "Config":
        return cls(
            redis_url=os.environ.get("RECONCILER_REDIS_URL") or _announced_redis_url() or DEFAULT_REDIS_URL,
            namespace=os.environ.get("RECONCILER_NAMESPACE") or "argocd",
            cache_dir=cache_dir(),
            application_namespaces=tuple(
                os.environ.get("RECONCILER_APPLICATION_NAMESPACES", "").replace(",", " ").split()
            ),
            allow_file_repos=env_flag("RECONCILER_ALLOW_FILE_REPOS", default=True),
            cluster_timeout=env_number("RECONCILER_CLUSTER_TIMEOUT", default=15.0),
            lease_seconds=env_number("RECONCILER_LEASE_SECONDS", default=15.0),
        )


def cache_dir() -> Path:
    if chosen := os.environ.get("RECONCILER_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gitops-reconciler"


def redis_url_file() -> Path:
    """Where `reconciler up` leaves the URL of its embedded Redis, so that another terminal finds it."""
    return cache_dir() / "redis-url"


def env_flag(name: str, *, default: bool) -> bool:
    text = os.environ.get(name, "").strip().lower()
    if not text:
        return default
    if text not in {"true", "1", "yes", "false", "0", "no"}:
        raise InputError(f"{name} must be true or false, not {text!r}")
    return text in {"true", "1", "yes"}


def env_number(name: str, *, default: float) -> float:
    text = os.environ.get(name, "").strip()
    try:
        number = float(text) if text else default
    except ValueError:
        number = 0.0
    if not 0 < number < float("inf"):
        raise InputError(f"{name} must be a positive number, not {text!r}")
    return number


def _announced_redis_url() -> str:
    try:
        return redis_url_file().read_text().strip()
    except OSError:
        return ""
