"""The run's own record of what it committed, edited and asked."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Script:
    """`error` is the class of what it raised. For a sync that succeeded, `generation` was in Git when it was asked."""

    what: str
    app: str
    ended: float
    ok: bool = False
    message: str = ""
    error: type[Exception] | None = None
    generation: int = 0


@dataclass(kw_only=True)
class Journal:
    """Each app deploys to a namespace of its own name. An entry is made before its deed, which may fail unseen."""

    apps: set[str] = field(default_factory=set)
    # (app, name): when it left Git. No name is ever used again.
    removed: dict[tuple[str, str], float] = field(default_factory=dict)
    # App: since when it has had no selfHeal, no change in Git and no requested sync.
    left_alone: dict[str, float] = field(default_factory=dict)
    # (app, name, value) for each edit of the ignored field. The values rise.
    tunings: set[tuple[str, str, str]] = field(default_factory=set)
    scripts: list[Script] = field(default_factory=list)
    commits: int = 0
    edits: int = 0
