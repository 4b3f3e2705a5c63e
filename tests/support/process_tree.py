"""Which processes a command has started, and whether they are still there. Linux only."""

from pathlib import Path


def _stat(pid):
    """The fields after the program's name, which begin with its state and its parent."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None


def alive(pid):
    return (stat := _stat(pid)) is not None and stat[0] != "Z"


def descendants(pid):
    """`{pid: command line}` of everything that runs below a process."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        if (stat := _stat(entry.name)) and stat[0] != "Z" and int(stat[1]) == pid:
            try:
                found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ").strip()
            except OSError:
                continue
            found |= descendants(int(entry.name))
    return found
