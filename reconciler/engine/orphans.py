"""Objects in an app's namespace that no Application tracks."""

from reconciler.engine.scope import Scope, Scopes


def orphan_warnings(scopes: Scopes, scope: Scope, not_before: float) -> list[tuple[str, str]]:
    """Conditions, where the project asks for them. `not_before` is 0 when a recent search will do."""
    return []
