"""Keeps workers and beat from running beside Argo CD's application controller."""
