"""Unpacks a tar archive from a stranger. Nothing is written outside the target, and no link leads out of it."""

import gzip
import io
import os
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import Any, Self

from reconciler.errors import SourceError

MAX_ENTRIES = 50_000
MAX_DEPTH = 64
_MAX_READ = 1_000_000


def unpack(archive: Path, target: Path, limit: int, *, inside_one_folder: bool = False) -> None:
    """`target` must not exist, and may hold a part after an error. A chart's one top folder is left out."""
    target.mkdir(mode=0o700)
    with archive.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        try:
            with tarfile.open(fileobj=_Capped(stream, limit), mode="r:", tarinfo=_StrictMember) as tar:
                links = _write_files(tar, target, limit, int(inside_one_folder))
                # Reading on to the end makes gzip check that nothing is missing.
                while tar.fileobj.read(_MAX_READ):
                    pass
            _make_links(links, target)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError):
            raise SourceError("the archive is damaged, or is not a tar file") from None
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            raise SourceError("the archive uses one name for a file, a link or a directory at once") from None


class _StrictMember(tarfile.TarInfo):
    """tarfile takes a bad header for the archive's end, and the files after it would be pruned."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        start = archive.fileobj.tell()
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError" or archive.fileobj.tell() == start:
                raise
            raise EOFError from None


class _Capped(io.RawIOBase):
    """Counts headers too, which tarfile reads whole however large they claim to be."""

    def __init__(self, stream: Any, limit: int) -> None:
        self._stream = stream
        self._limit = limit

    def read(self, size: int = -1) -> bytes:
        if not 0 <= size <= _MAX_READ:
            raise tarfile.ReadError
        data: bytes = self._stream.read(size)
        self._check(self.tell())
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        self._check(offset)
        return int(self._stream.seek(offset, whence))

    def tell(self) -> int:
        return int(self._stream.tell())

    def _check(self, position: int) -> None:
        if position > self._limit:
            raise _too_large(self._limit)


def _write_files(tar: tarfile.TarFile, target: Path, limit: int, strip: int) -> list[tuple[Path, str]]:
    """Symlinks are only noted, so that no file can be written through one."""
    links = []
    room = limit
    for count, member in enumerate(tar):
        if count >= MAX_ENTRIES:
            raise SourceError(f"the archive holds more than {MAX_ENTRIES:,} entries")
        if not (parts := _parts(member.name)[strip:]):
            continue
        path = target.joinpath(*parts)
        (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if member.issym():
            links.append((path, member.linkname))
        elif member.islnk():
            original = target.joinpath(*_parts(member.linkname)[strip:])
            if not original.is_file() or original == path:
                raise SourceError(f"the archive's {member.name!r} is a hard link to no earlier file")
            room = _spend(room, original.stat().st_size, limit)
            shutil.copyfile(original, path)
        elif member.isfile():
            room = _spend(room, member.size, limit)
            with path.open("wb") as file:
                shutil.copyfileobj(tar.extractfile(member) or io.BytesIO(), file, 65536)
        elif not member.isdir():
            raise SourceError(f"the archive's {member.name!r} is a device or a pipe")
    return links


def _make_links(links: list[tuple[Path, str]], target: Path) -> None:
    for path, destination in links:
        path.symlink_to(destination)
    for path, _ in links:
        if not _stays_inside(path.relative_to(target).parts, target):
            raise SourceError(f"the archive's symlink {str(path.relative_to(target))!r} loops or leads outside it")


def _stays_inside(parts: tuple[str, ...], target: Path) -> bool:
    """Step by step, because a link that leaves and comes back would lead elsewhere once the directory is renamed."""
    waiting, links = list(parts[::-1]), 0
    trail: list[str] = []
    while waiting:
        name = waiting.pop()
        if name == "..":
            if not trail:
                return False
            trail.pop()
        elif os.path.islink(here := target.joinpath(*trail, name)):
            destination, links = os.readlink(here), links + 1
            if destination.startswith("/") or links > 40:
                return False
            waiting += [part for part in destination.split("/")[::-1] if part not in ("", ".")]
        else:
            trail.append(name)
    return True


def _parts(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise SourceError(f"the archive's path {name[:200]!r} leads outside it")
    if len(parts) > MAX_DEPTH or len(name) > 2048 or any(len(os.fsencode(part)) > 255 for part in parts):
        raise SourceError(f"the archive's path {name[:200]!r} is too long")
    return parts


def _spend(room: int, size: int, limit: int) -> int:
    if size > room:
        raise _too_large(limit)
    return room - size


def _too_large(limit: int) -> SourceError:
    return SourceError(f"the archive unpacks to more than {limit // 10**6} MB")
