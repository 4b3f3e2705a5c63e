"""Takes secret values out of a tool's error, and leaves the rest of its words."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from reconciler.errors import SourceError

_SHORTEST_SECRET = 4
_SENSITIVE_KEY = re.compile(r"pass|pwd|secret|token|key|credential|cert|auth|dsn|^(string)?data$", re.IGNORECASE)
# Where Go's YAML and JSON Schema libraries quote what they could not accept.
_QUOTED = re.compile(
    r"(?<=unmarshal !!\w{3} )`[^`]*`|(?<=invalid map key: ).*|(?<=unknown anchor )'[^']*'"
    r"|'(?:[^'\\\n]|\\.)*'(?= does not match pattern| is not valid)"
    r'|(?<="data":)\{[^{}]*\}|(?<="stringData":)\{[^{}]*\}|(?<=\bdata:)map\[[^\]]*\]|(?<=\bstringData:)map\[[^\]]*\]'
)
_NOISE = re.compile(r"^(# Warning: .*|Use --debug flag to render out invalid YAML)$", re.MULTILINE)


def failure(command: str, error: Exception, secrets: Iterable[str]) -> SourceError:
    words = _NOISE.sub("", str(error))
    forms = {form for secret in secrets for form in _forms(secret) if len(form) >= _SHORTEST_SECRET and form in words}
    for form in sorted(forms, key=len, reverse=True):
        words = words.replace(form, "***")
    words = " ".join(_QUOTED.sub("***", words).split()).removeprefix("Error: ")
    # The cause comes last in a chain of Go errors, so a long one loses its middle.
    return SourceError(f"{command} failed: {words if len(words) < 1600 else f'{words[:500]} ... {words[-1100:]}'}")


def sensitive_values(value: Any, *, sensitive: bool = False) -> Iterator[str]:
    """The leaves under any key whose name suggests a secret."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from sensitive_values(item, sensitive=sensitive or bool(_SENSITIVE_KEY.search(key)))
    elif isinstance(value, list):
        for item in value:
            yield from sensitive_values(item, sensitive=sensitive)
    elif sensitive and not isinstance(value, bool | None):
        yield str(value)


def _forms(secret: str) -> Iterator[str]:
    yield from (secret, json.dumps(secret)[1:-1], base64.b64encode(secret.encode(errors="replace")).decode())
    yield from (line.strip() for line in secret.splitlines())
