"""Compares an Argo CD installation with what we would make of it. Nothing here writes."""
