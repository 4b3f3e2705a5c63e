"""Globs as Argo CD reads them: `*`, `?`, `[a-z]` and `{a,b}`, case-sensitive. An invalid glob matches nothing."""

import fnmatch
import re
from functools import lru_cache

MAX_ALTERNATIVES = 1024


def matches(pattern: str, text: str) -> bool:
    """`*` crosses `/`."""
    return any(fnmatch.fnmatchcase(text, option) for option in alternatives(pattern))


def matches_name(pattern: str, name: str) -> bool:
    """A glob, or a regular expression between slashes, as lists of namespaces allow."""
    if len(pattern) > 2 and pattern[0] == pattern[-1] == "/":
        try:
            return re.search(pattern[1:-1], name) is not None
        except re.error:
            return False
    return matches(pattern, name)


def matches_path(pattern: str, path: str) -> bool:
    """`*` stops at `/`, and `**` crosses it."""
    parts = path.split("/")
    return any(_match_parts(option.split("/"), parts) for option in alternatives(pattern))


@lru_cache(maxsize=4096)
def alternatives(pattern: str) -> tuple[str, ...]:
    """The pattern with its braces expanded; empty when they do not pair up or expand past the limit."""
    done: list[str] = []
    waiting = [re.sub(r"\\(.)", lambda m: f"[{m[1]}]" if m[1] in "*?[" else m[1], pattern)]
    while waiting:
        current = waiting.pop()
        if group := re.search(r"\{([^{}]*)\}", current):
            waiting += [current[: group.start()] + part + current[group.end() :] for part in group[1].split(",")]
        elif "{" in current:
            return ()
        else:
            done.append(current)
        if len(done) + len(waiting) > MAX_ALTERNATIVES:
            return ()
    return tuple(done)


def _match_parts(patterns: list[str], parts: list[str]) -> bool:
    reached = {0}
    for pattern in patterns:
        reached = {
            end
            for start in reached
            for end in range(start + 1, (len(parts) if "**" in pattern else min(start + 1, len(parts))) + 1)
            if fnmatch.fnmatchcase("/".join(parts[start:end]), pattern)
        }
    return len(parts) in reached
