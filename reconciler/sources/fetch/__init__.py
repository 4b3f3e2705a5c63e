"""Helm repositories, OCI registries and plain URLs, and the HTTP client that Git shares with them."""
