"""One reconcile, from loading an Application to recording its status."""
