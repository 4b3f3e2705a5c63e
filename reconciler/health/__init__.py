"""Judges live objects. No I/O."""
