"""The files of one commit, read with no checkout. A path can only ever name something inside the repository."""

import stat
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from reconciler.errors import SourceError
from reconciler.sources.git.objects import MirrorDamaged, ObjectReader, ObjectTooLarge
from reconciler.sources.storage import Lru

MAX_LINKS = 40
MAX_PATH_LENGTH = 4096
MAX_TREE_BYTES = 32_000_000
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


class Kind(Enum):
    FILE = auto()
    DIRECTORY = auto()
    LINK = auto()
    SUBMODULE = auto()


class Entry(NamedTuple):
    kind: Kind
    id: str


Tree = Mapping[str, Entry]
RepoPath = tuple[str, ...]
_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.DIRECTORY, stat.S_IFLNK: Kind.LINK}


class Snapshot:
    def __init__(self, reader: ObjectReader, root: str, trees: Lru[str, Tree]) -> None:
        self._reader = reader
        self._root = Entry(Kind.DIRECTORY, root)
        self._trees = trees

    def entries(self, directory: Entry) -> Tree:
        """A directory's entries, in order of name."""
        if (tree := self._trees.get(directory.id)) is None:
            try:
                tree = _parse_tree(self._read(directory, MAX_TREE_BYTES))
            except (ObjectTooLarge, ValueError):
                raise SourceError("a directory in the repository is malformed or too large to list") from None
            self._trees.put(directory.id, tree, len(tree) + 1)
        return tree

    def content(self, file: Entry, name: str, limit: int) -> bytes:
        """Raises ObjectTooLarge past `limit`, without reading the file."""
        data = self._read(file, limit)
        if data.startswith(_LFS_POINTER):
            raise SourceError(f"{name} is stored in Git LFS, which is not supported")
        return data

    def find(self, path: str) -> tuple[RepoPath, Entry] | None:
        """Follow a path and the symlinks on it. Gives the real path and its file or directory, or None if absent."""
        waiting = path.split("/")[::-1]
        trail: list[tuple[str, Entry]] = []
        links = 0
        while waiting:
            name = waiting.pop()
            here = trail[-1][1] if trail else self._root
            if here.kind is not Kind.DIRECTORY:
                return None
            if name in ("", "."):
                continue
            if name == "..":
                if not trail:
                    raise SourceError(f"{path} leaves the repository" + (" through a symlink" if links else ""))
                trail.pop()
            elif (entry := self.entries(here).get(name)) is None:
                return None
            elif entry.kind is Kind.SUBMODULE:
                raise unsupported_submodule("/".join([*(part for part, _ in trail), name]))
            elif entry.kind is Kind.LINK:
                if (links := links + 1) > MAX_LINKS:
                    raise SourceError(f"{path} is a symlink loop, or passes more than {MAX_LINKS} symlinks")
                waiting += self._link_target(entry, path).split("/")[::-1]
            else:
                trail.append((name, entry))
        return tuple(part for part, _ in trail), trail[-1][1] if trail else self._root

    def _link_target(self, link: Entry, path: str) -> str:
        try:
            target = _text(self._read(link, MAX_PATH_LENGTH))
        except ObjectTooLarge:
            raise SourceError(f"{path} passes a symlink longer than {MAX_PATH_LENGTH} bytes") from None
        if target.startswith("/"):
            raise SourceError(f"{path} leaves the repository through a symlink")
        return target

    def _read(self, entry: Entry, limit: int) -> bytes:
        found = self._reader.read(entry.id, limit)
        if found is None or found.id != entry.id:
            raise MirrorDamaged
        return found.data


def unsupported_submodule(path: str) -> SourceError:
    return SourceError(f"{path} is a Git submodule, which is not supported")


def _parse_tree(data: bytes) -> Tree:
    entries = {}
    start = 0
    while start < len(data):
        end = data.index(b"\0", start)
        mode, _, name = data[start:end].partition(b" ")
        start = end + 21
        entries[_text(name)] = Entry(_KINDS.get(stat.S_IFMT(int(mode, 8)), Kind.SUBMODULE), data[end + 1 : start].hex())
    return dict(sorted(entries.items()))


def _text(name: bytes) -> str:
    return name.decode(errors="backslashreplace")
