"""Files that hold credentials."""

import os
import tempfile
from pathlib import Path


def write_private(path: Path, text: str) -> Path:
    """Replace `path` in one step with a file that only its owner can read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    os.replace(draft, path)
    return path
