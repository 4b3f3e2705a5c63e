"""Drops the fields that server-side apply says a kind does not have. The server will not do that itself."""

import json
import re
from collections.abc import Iterator
from typing import Any

from reconciler.diff.paths import marks_of, without
from reconciler.model.objects import FieldPath, Manifest

_UNKNOWN = re.compile(r"(?:^\s*|\): )(\..*): field not declared in schema", re.MULTILINE)
_ITEM = re.compile(r'\[((?:"(?:[^"\\]|\\.)*"|[^\]"])*)\]')
_KEY = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*"|[^,]*)')


def without_unknown_fields(manifest: Manifest, message: str) -> Manifest | None:
    """None when the message names no field of this manifest."""
    paths = [path for text in _UNKNOWN.findall(message) for path in _paths(text, manifest)]
    return without(manifest, marks_of(paths)) if paths else None


def _paths(text: str, value: Any) -> Iterator[FieldPath]:
    """Reads `.spec.containers[name="web"].typo` against the manifest, since a field's name may have dots in it."""
    if not text:
        yield ()
    elif isinstance(value, dict):
        for name in value:
            if text.startswith(f".{name}") and (rest := text[len(name) + 1 :])[:1] in ("", ".", "["):
                yield from ((name, *path) for path in _paths(rest, value[name]))
    elif isinstance(value, list) and (match := _ITEM.match(text)):
        for index, item in enumerate(value):
            if match[1] == str(index) or _has_key(item, match[1]):
                yield from ((index, *path) for path in _paths(text[match.end() :], item))


def _has_key(item: Any, key: str) -> bool:
    parts = _KEY.findall(key)
    if not parts or not isinstance(item, dict):
        return False
    return all(name not in item or json.dumps(item[name], ensure_ascii=False) == text for name, text in parts)
