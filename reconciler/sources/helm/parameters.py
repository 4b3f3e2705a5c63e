"""What `--set` and `--set-string` would do, done here so that no value appears on a command line."""

import base64
import json
import re
from typing import Any

from reconciler.errors import SourceError

MAX_INDEX = 65_536
MAX_STEPS = 64
_STEP = re.compile(r"((?:\\.|[^\\.\[=,])+)((?:\[\d{1,6}\])*)(?:\.(?!\Z)|\Z)", re.DOTALL)
_WORDS = {"true": True, "false": False, "null": None}

# Helm reads every number in a file as a float, but `--set` gives integers: `1000000` against `1e+06`, and `eq` tells
# them apart. This template turns them back. Helm renders the deepest template first.
INTEGERS_TEMPLATE = "templates/" + "0/" * 40 + "integers.yaml"
_RESTORE_INTEGERS = """
{{- define "gitops-reconciler.integers" }}
  {{- $value := index . "value" }}{{ $mask := index . "mask" }}
  {{- if and (kindIs "map" $mask) (kindIs "map" $value) }}
    {{- range $key, $inner := $mask }}{{ if hasKey $value $key }}
      {{- $box := dict "value" (index $value $key) "mask" $inner }}
      {{- $_ := include "gitops-reconciler.integers" $box }}{{ $_ = set $value $key (index $box "value") }}
    {{- end }}{{ end }}
  {{- else if and (kindIs "map" $mask) (kindIs "slice" $value) }}
    {{- $items := list }}
    {{- range $index, $item := $value }}
      {{- $box := dict "value" $item "mask" (index $mask (toString $index)) }}
      {{- $_ := include "gitops-reconciler.integers" $box }}{{ $items = append $items (index $box "value") }}
    {{- end }}
    {{- $_ := set . "value" $items }}
  {{- else if and (kindIs "string" $mask) (kindIs "float64" $value) }}
    {{- $_ := set . "value" (int64 $mask) }}
  {{- end }}
{{- end }}
{{- define "gitops-reconciler.charts" }}
  {{- $_ := include "gitops-reconciler.integers" (dict "value" .chart.Values "mask" .mask) }}
  {{- range $name, $chart := .chart.Subcharts }}
    {{- $mask := merge (pick $.mask "global") (index $.mask $name | default dict) }}
    {{- $_ := include "gitops-reconciler.charts" (dict "chart" $chart "mask" $mask) }}
  {{- end }}
{{- end }}
{{- $_ := include "gitops-reconciler.charts" (dict "chart" . "mask" (b64dec "MASK" | fromJson)) -}}
"""


class _Integer(int):
    """One that came from a parameter."""


def set_parameter(values: dict[str, Any], name: str, text: str, *, force_string: bool) -> None:
    *parents, last = steps_of(name)
    node: Any = values
    for step, following in zip(parents, [*parents, last][1:], strict=True):
        wanted = list if isinstance(following, int) else dict
        child = _slot(node, step)
        if child is None or (isinstance(step, int) and wanted is dict and not isinstance(child, dict)):
            child = node[step] = wanted()
        if not isinstance(child, wanted):
            raise SourceError(f"helm parameter {name}: {step} is already set, and not to a {wanted.__name__}")
        node = child
    _slot(node, last)
    if text.startswith("{") and text.endswith("}"):
        items = re.findall(r"((?:\\.|[^\\,])*),", text[1:-1] + ",", re.DOTALL)
        node[last] = [_typed(_unescaped(item), force_string) for item in items]
    else:
        node[last] = _typed(_unescaped(text), force_string)


def steps_of(name: str) -> list[str | int]:
    steps: list[str | int] = []
    position = 0
    while position < len(name) or not steps:
        if (found := _STEP.match(name, position)) is None:
            raise SourceError(f"helm parameter name {name[: position + 1]!r}... is not a path such as a.b[0].c")
        steps += [_unescaped(found[1]), *map(int, re.findall(r"\d+", found[2]))]
        position = found.end()
    if len(steps) > MAX_STEPS or sum(step for step in steps if isinstance(step, int)) > MAX_INDEX:
        raise SourceError(f"helm parameter {name} has over {MAX_STEPS} levels, or an index over {MAX_INDEX}")
    return steps


def integers_template(values: dict[str, Any]) -> dict[str, bytes]:
    """The file to add to the chart, if any parameter is an integer."""
    if not (mask := _mask(values)):
        return {}
    encoded = base64.b64encode(json.dumps(mask).encode())
    return {INTEGERS_TEMPLATE: _RESTORE_INTEGERS.encode().replace(b"MASK", encoded)}


def _mask(value: Any) -> Any:
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {str(key): inner for key, item in items if (inner := _mask(item))}
    return str(value) if isinstance(value, _Integer) else None


def _slot(node: Any, step: str | int) -> Any:
    if isinstance(step, str):
        return node.get(step)
    node.extend([None] * (step + 1 - len(node)))
    return node[step]


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.?)", r"\1", text, flags=re.DOTALL)


def _typed(text: str, force_string: bool) -> Any:
    if force_string:
        return text
    if re.fullmatch(r"0|[1-9][0-9]{0,18}|[-+][0-9]{1,19}", text) and -(2**63) <= int(text) < 2**63:
        return _Integer(text)
    return _WORDS.get(text.lower(), text)
