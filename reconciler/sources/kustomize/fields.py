"""Reads the fields of a kustomization, whose names Kustomize matches in any case."""

from typing import Any

from reconciler.errors import SourceError

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def field(document: dict[str, Any], name: str) -> Any:
    """Also respells the key as `name`, so that Kustomize cannot read another value than we did."""
    spellings = [key for key in document if key.casefold() == name.casefold()]
    if len(spellings) > 1:
        raise SourceError(f"{name} is given more than once, as {' and '.join(spellings)}")
    if spellings and spellings[0] != name:
        document[name] = document.pop(spellings[0])
    return document.get(name)


def text(document: dict[str, Any], name: str) -> str:
    if not isinstance(value := field(document, name), str | None):
        raise SourceError(f"{name} must be a string; quote it")
    return value or ""


def mapping(document: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := field(document, name), dict | None):
        raise SourceError(f"{name} must be a mapping")
    return {} if value is None else value


def texts(document: dict[str, Any], name: str) -> list[str]:
    return _items(document, name, str, "strings")


def mappings(document: dict[str, Any], name: str) -> list[dict[str, Any]]:
    return _items(document, name, dict, "mappings")


def _items(document: dict[str, Any], name: str, kind: type, words: str) -> list[Any]:
    value = field(document, name) or []
    if not isinstance(value, list) or not all(isinstance(item, kind) for item in value):
        raise SourceError(f"{name} must be a list of {words}")
    return value
