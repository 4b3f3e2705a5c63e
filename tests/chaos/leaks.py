"""Looks for planted values in whatever the product shows or stores."""

import base64
from collections import Counter

PLACES = ("Redis commands", "Redis contents", "logs", "Flower", "events", "applications", "scripts", "command lines")


def forms(marker):
    """The marker, and what base64 makes of it at each of the three offsets that it can have in a longer value."""
    encoded = (base64.b64encode(b"." * offset + marker.encode()).decode() for offset in range(3))
    return [marker, *(text[4:-4] for text in encoded)]


class Leaks:
    def __init__(self, markers):
        self._forms = [(form, name) for name, marker in markers.items() for form in forms(marker)]
        self._found = {}
        self.searched = Counter()

    def search(self, place, text):
        self.searched[place] += len(text)
        for form, name in self._forms:
            if (at := text.find(form)) >= 0:
                self._found.setdefault((name, place), text[max(0, at - 150) : at + 50])

    def findings(self):
        found = [f"{name} is in {place}: {around!r}" for (name, place), around in self._found.items()]
        return found + [f"nothing of {place} was searched" for place in PLACES if not self.searched[place]]
