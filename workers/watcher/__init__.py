"""The watcher role: wakes an app when one of its objects changes, and vouches for those that have not."""
