"""The webhook role: turns Git pushes into refreshes. Nothing in a request is ever deployed."""
