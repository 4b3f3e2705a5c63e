"""Metrics and health checks for workers and beat."""
