"""The settings of an installation, read from the ConfigMap `argocd-cm`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml
from pydantic import ValidationError

from reconciler.errors import InputError
from reconciler.model.base import explain, without_nulls
from reconciler.model.ignore import BrokenIgnoreRule, IgnoreRule
from reconciler.model.times import parse_duration
from reconciler.model.tracking import Tracking

CONFIG_MAP = "argocd-cm"
_CUSTOMIZATIONS = "resource.customizations"


@dataclass(frozen=True)
class Settings:
    """Each setting is read when asked for, so that one bad key stops only what depends on it."""

    data: Mapping[str, str] = field(default_factory=dict)

    def duration(self, key: str, default: float) -> float:
        try:
            return parse_duration(self.data[key]) if self.data.get(key, "").strip() else default
        except ValueError as error:
            raise InputError(f"{CONFIG_MAP}: {key}: {error}") from None

    def flag(self, key: str, *, default: bool) -> bool:
        text = self.data.get(key, "").strip().lower()
        if text not in ("", "true", "false"):
            raise InputError(f"{CONFIG_MAP}: {key} must be true or false")
        return text == "true" if text else default

    def structured(self, key: str) -> Any:
        """The YAML document under a key, or None."""
        return _load(self.data.get(key, ""), key)

    @cached_property
    def tracking(self) -> Tracking:
        method = self.data.get("application.resourceTrackingMethod", "").strip() or "annotation"
        if method not in ("annotation", "label", "annotation+label"):
            raise InputError(f"{CONFIG_MAP}: application.resourceTrackingMethod: unknown method {method!r}")
        return Tracking(
            method=method,  # type: ignore[arg-type]
            label_key=self.data.get("application.instanceLabelKey", "").strip() or "app.kubernetes.io/instance",
            installation_id=self.data.get("installationID", "").strip(),
        )

    @cached_property
    def ignore_rules(self) -> tuple[IgnoreRule, ...]:
        try:
            found = self.customizations("ignoreDifferences", "ignoreDifferences")
        except InputError as error:
            return (BrokenIgnoreRule(group="*", kind="*", problem=str(error)),)
        return tuple(_ignore_rule(group, kind, body) for (group, kind), body in found.items())

    @cached_property
    def masked_annotations(self) -> tuple[str, ...]:
        names = self.data.get("resource.sensitive.mask.annotations", "").split(",")
        return tuple(name.strip() for name in names if name.strip())

    def customizations(self, split_name: str, combined_name: str) -> dict[tuple[str, str], Any]:
        """One type of customization by (group, kind). Split keys win over the single older key."""
        return {**dict(self._combined(combined_name)), **dict(self._split(split_name))}

    def _combined(self, name: str) -> Iterator[tuple[tuple[str, str], Any]]:
        entries = self.structured(_CUSTOMIZATIONS) or {}
        if not isinstance(entries, dict) or not all(isinstance(body, dict | None) for body in entries.values()):
            raise InputError(f"{CONFIG_MAP}: {_CUSTOMIZATIONS} must map each group/Kind to its settings")
        for pattern, body in entries.items():
            if body and name in body:
                group, _, kind = str(pattern).rpartition("/")
                yield (group, kind), body[name]

    def _split(self, name: str) -> Iterator[tuple[tuple[str, str], Any]]:
        prefix = f"{_CUSTOMIZATIONS}.{name}."
        for key, body in self.data.items():
            if key.startswith(prefix):
                group, _, kind = key.removeprefix(prefix).rpartition("_")
                yield ("*", "*") if (group, kind) == ("", "all") else (group, kind), body


def _load(text: str, key: str) -> Any:
    try:
        return yaml.load(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{CONFIG_MAP}: {key} is not valid YAML: {' '.join(str(error).split())}") from None


def _ignore_rule(group: str, kind: str, body: Any) -> IgnoreRule:
    place = f"ignoreDifferences for {group}/{kind}"
    try:
        lists = (_load(body, place) if isinstance(body, str) else body) or {}
        if not isinstance(lists, dict):
            raise InputError(f"{CONFIG_MAP}: {place} must be a mapping")
        rule = IgnoreRule.model_validate({**without_nulls(lists), "group": group, "kind": kind})
        if unknown := list(rule.unknown_fields("")):
            raise InputError(f"{CONFIG_MAP}: {place}: unknown field {unknown[0]}")
    except ValidationError as error:
        return BrokenIgnoreRule(group=group, kind=kind, problem=f"{CONFIG_MAP}: {place}: {explain(error, '')}")
    except InputError as error:
        return BrokenIgnoreRule(group=group, kind=kind, problem=str(error))
    return rule
