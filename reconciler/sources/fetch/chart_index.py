"""Reads a Helm repository's `index.yaml`, which may run to tens of megabytes, keeping only what finds a chart."""

import re
from collections.abc import Iterator
from typing import Any

import orjson
import yaml

from reconciler.errors import SourceError

MAX_DEPTH = 64
_KEPT = ("version", "urls", "digest", "removed", "<<")

Versions = dict[str, tuple[str, str]]  # the URL and SHA-256 of each version


def parse_index(data: bytes) -> dict[str, Versions]:
    try:
        index = _load(data)
    except yaml.YAMLError as error:
        line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise SourceError(f"index.yaml is not valid YAML{line}") from None
    if not isinstance(index, dict) or not ("entries" in index or "apiVersion" in index):
        raise SourceError("index.yaml is not the index of a Helm repository")
    entries = index.get("entries")
    charts = entries.items() if isinstance(entries, dict) else ()
    return {chart: _versions(listed) for chart, listed in charts if isinstance(listed, list)}


def _versions(listed: list[Any]) -> Versions:
    """One malformed entry does not spoil the others."""
    versions: Versions = {}
    for entry in listed:
        if not isinstance(entry, dict) or entry.get("removed") in (True, "true"):
            continue
        if isinstance(merged := entry.get("<<"), dict):
            entry = merged | entry
        version, urls, digest = entry.get("version"), entry.get("urls"), entry.get("digest")
        if isinstance(version, str) and isinstance(urls, list) and urls and isinstance(urls[0], str):
            stated = re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})", digest.lower()) if isinstance(digest, str) else None
            versions.setdefault(version, (urls[0], stated[1] if stated else ""))
    return versions


def _load(data: bytes) -> Any:
    try:
        return orjson.loads(data)
    except ValueError:
        events: Iterator[Any] = yaml.parse(data, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    # From events, with every scalar left as text: it is several times faster and smaller, and 1.10 stays 1.10.
    for event in events:
        if isinstance(event, yaml.NodeEvent):
            return _build(event, events, {}, 0)
    return None


def _build(event: Any, events: Iterator[Any], anchors: dict[str, Any], depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise SourceError(f"index.yaml is nested more than {MAX_DEPTH} deep")
    value: Any
    if isinstance(event, yaml.ScalarEvent):
        value = event.value
    elif isinstance(event, yaml.AliasEvent):
        return anchors.get(event.anchor or "")
    else:
        value = []
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            value.append(_build(inner, events, anchors, depth + 1))
        if isinstance(event, yaml.MappingStartEvent):
            pairs = zip(value[::2], value[1::2], strict=True)
            value = {key: item for key, item in pairs if isinstance(key, str) and (depth < 3 or key in _KEPT)}
    if event.anchor:
        anchors[event.anchor] = value
    return value
