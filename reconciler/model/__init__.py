"""Typed specs, statuses and settings. No I/O."""
