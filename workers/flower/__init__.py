"""Flower, set up to show each app's progress. Importing this package, or `launch`, does not import Flower."""
