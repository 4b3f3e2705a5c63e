"""Helm charts, through `helm template`."""
