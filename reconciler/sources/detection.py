"""Decides which tool renders a source."""

from collections.abc import Collection

from reconciler.errors import SourceError
from reconciler.model.source import Source

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def refuse_unsupported(source: Source) -> None:
    """Refuse what the spec alone shows that we cannot render, before any request is made."""
    unsupported = {
        "OCI sources": source.repo_url.strip().lower().startswith("oci://"),
        "Helm sources": bool(source.chart) or source.helm is not None,
        "Kustomize sources": source.kustomize is not None,
        "plugin sources": source.plugin is not None,
    }
    for what, asked_for in unsupported.items():
        if asked_for:
            raise SourceError(f"{what} are not supported")


def detect_type(source: Source, names: Collection[str]) -> str:
    """The source's type, given the names in its directory."""
    path = source.path or "."
    for name in names:
        if name.startswith(".argocd-source") and name.endswith(".yaml"):
            raise SourceError(f"{path} holds {name}: source overrides are not supported")
    # A block of nothing but defaults counts as absent, or `recurse: false` would deploy a chart's raw files.
    if source.directory is not None and source.directory.dump():
        return "Directory"
    for name in _KUSTOMIZATIONS:
        if name in names:
            raise SourceError(f"{path} holds {name}: Kustomize sources are not supported")
    for name in names:
        if name.endswith("Chart.yaml"):
            raise SourceError(f"{path} holds {name}: Helm sources are not supported")
    return "Directory"
