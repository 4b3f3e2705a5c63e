"""Reads, compares and writes single objects on a destination cluster."""
