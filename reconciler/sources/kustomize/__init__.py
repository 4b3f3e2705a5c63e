"""Kustomizations, through `kustomize build`."""
