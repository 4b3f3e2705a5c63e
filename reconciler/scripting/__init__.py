"""The parts behind `reconciler.Client`: sending, waiting, and writing with the caller's own credentials."""
