"""The beat scheduler: one reconcile per Application at the interval plus jitter, and at once when one changes."""
