"""An AppProject: what its apps may deploy, from where and to where."""

from reconciler.errors import InvalidSpec
from reconciler.model.objects import Manifest

_EVERY_KIND = {"group": "*", "kind": "*"}
_HARMLESS = {"description", "roles", "sourceRepos", "destinations", "clusterResourceWhitelist", "sourceNamespaces"}


def require_unrestricted(project: Manifest) -> None:
    """A restriction that is not enforced must block the app, not be ignored."""
    spec = project.get("spec") or {}
    repositories = spec.get("sourceRepos") or []
    destinations = spec.get("destinations") or []
    restricts = {
        "sourceRepos": "*" not in repositories or any(pattern.startswith("!") for pattern in repositories),
        "destinations": not destinations
        or any(entry.get("namespace") != "*" or set(entry.values()) - {""} != {"*"} for entry in destinations),
        "clusterResourceWhitelist": _EVERY_KIND not in (spec.get("clusterResourceWhitelist") or []),
        "namespaceResourceWhitelist": _EVERY_KIND not in spec.get("namespaceResourceWhitelist", [_EVERY_KIND]),
    }
    restricts |= {name: bool(value) for name, value in spec.items() if name not in _HARMLESS | restricts.keys()}
    if names := [name for name, restricted in restricts.items() if restricted]:
        raise InvalidSpec(f"project {project['metadata']['name']} restricts {', '.join(names)}, which is not supported")
