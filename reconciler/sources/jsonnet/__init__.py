"""Jsonnet files, evaluated in a child process."""
