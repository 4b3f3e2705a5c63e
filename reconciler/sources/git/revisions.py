"""What a `targetRevision` names, given a repository's refs."""

import re
from collections.abc import Mapping

from reconciler.errors import SourceError
from reconciler.sources import semver

MAX_REVISION_LENGTH = 1024

_FULL_SHA = re.compile(r"[0-9a-fA-F]{40}")
_SHORT_SHA = re.compile(r"[0-9a-fA-F]{7,39}")
_BARE_VERSION = re.compile(r"v?\d+(\.\d+){0,2}([-+][\w.+-]+)?")


def wanted_revision(target: str, tag_prefix: str = "") -> str:
    target = target.strip() or "HEAD"
    if target.startswith("-"):
        raise SourceError(f"revision {target[:100]!r} looks like a Git option")
    if len(target) > MAX_REVISION_LENGTH or not target.isprintable():
        raise SourceError(f"the revision holds control characters or is longer than {MAX_REVISION_LENGTH} characters")
    if is_full_sha(target):
        return target.lower()
    return tag_prefix + target if tag_prefix and _BARE_VERSION.fullmatch(target) and "." in target else target


def is_full_sha(revision: str) -> bool:
    return _FULL_SHA.fullmatch(revision) is not None


def is_short_sha(revision: str) -> bool:
    return _SHORT_SHA.fullmatch(revision) is not None


def parse_refs(listing: bytes) -> dict[str, str]:
    """The output of `git ls-remote`, with annotated tags peeled."""
    refs = {}
    for line in listing.decode(errors="backslashreplace").split("\n"):
        commit, _, name = line.partition("\t")
        if name.endswith("^{}"):
            refs[name.removesuffix("^{}")] = commit
        elif name:
            refs.setdefault(name, commit)
    return refs


def find_ref(revision: str, refs: Mapping[str, str]) -> str | None:
    """In Git's own order, where a tag wins over a branch of the same name."""
    for prefix in ("", "refs/", "refs/tags/", "refs/heads/"):
        if commit := refs.get(prefix + revision):
            if not is_full_sha(commit):
                raise SourceError("repositories with SHA-256 object names are not supported")
            return commit
    return None


def highest_tag(constraint: str, refs: Mapping[str, str], tag_prefix: str) -> str | None:
    """The full name of the tag that fits best, comparing what follows the prefix."""
    if not semver.is_constraint(constraint):
        return None
    prefix = f"refs/tags/{tag_prefix}"
    version = semver.highest(constraint, (name.removeprefix(prefix) for name in refs if name.startswith(prefix)))
    return prefix + version if version else None


def not_found(revision: str, refs: Mapping[str, str]) -> SourceError:
    if not refs:
        return SourceError(f"revision {revision!r} not found: the repository is empty")
    if revision == "HEAD":
        return SourceError("revision 'HEAD' not found: the default branch does not exist; name one in targetRevision")
    if semver.is_constraint(revision):
        return SourceError(f"revision {revision!r} not found: no tag satisfies that constraint")
    return SourceError(f"revision {revision!r} not found: no branch, tag or commit has that name")
