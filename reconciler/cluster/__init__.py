"""The Kubernetes boundary: discovery, requests, watches and credentials."""
