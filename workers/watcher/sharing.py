"""Decides which clusters a watcher takes and gives up, so that a pool's watchers end with even shares."""

from collections.abc import Collection, Mapping, Sequence


def clusters_for(watcher: str, watchers: Sequence[str], holders: Mapping[str, str], held: Collection[str]) -> list[str]:
    """`watchers` are oldest first. The oldest get the odd clusters, so a newcomer takes no more than it must."""
    each, odd = divmod(len(holders), len(watchers))
    share = each + (watchers.index(watcher) < odd)
    available = (cluster for cluster, holder in holders.items() if holder in ("", watcher))
    return sorted(available, key=lambda cluster: (cluster not in held, cluster))[:share]
