import gzip
import tarfile

import pytest

from reconciler.errors import SourceError
from reconciler.sources.fetch import archives
from tests.support.repository_servers import tar_of


def special(kind, target=""):
    member = tarfile.TarInfo()
    member.type, member.linkname = kind, target
    return member


def link(target):
    return special(tarfile.SYMTYPE, target)


def unpack(tmp_path, data):
    (tmp_path / "archive").write_bytes(data)
    archives.unpack(tmp_path / "archive", tmp_path / "out", 100_000)
    return tmp_path / "out"


@pytest.mark.parametrize("form", [bytes, gzip.decompress])
def test_files_and_inner_links_are_kept(tmp_path, form):
    files = {"./d/é": "text", "e/soft": link("../d/é"), "hard": special(tarfile.LNKTYPE, "d/é")}
    out = unpack(tmp_path, form(tar_of(files)))
    assert [(out / name).read_text() for name in files] == ["text"] * 3


_PLAIN = gzip.decompress(tar_of({"a": "1", "b": "2"}))
REFUSED = {
    "parent": (tar_of({"a/../../x": ""}), "leads outside"),
    "link-out": (tar_of({"a": link("../archive")}), "leads outside"),
    "link-out-and-back": (tar_of({"a": link("../out/b"), "b": ""}), "leads outside"),
    "link-through-link": (tar_of({"d/up": link(".."), "a": link("d/up/../archive")}), "leads outside"),
    "link-under-link": (tar_of({"a": link(".."), "a/x": link("archive")}), "one name"),
    "file-under-link": (tar_of({"a": link(".."), "a/x": ""}), "one name"),
    "loop": (tar_of({"a": link("a")}), "loops"),
    "hard-link-out": (tar_of({"a": special(tarfile.LNKTYPE, "../archive")}), "leads outside"),
    "pipe": (tar_of({"a": special(tarfile.FIFOTYPE)}), "device or a pipe"),
    "large": (tar_of({"a": "0" * 100_001}), "unpacks to more"),
    "large-by-links": (tar_of({"a": "0" * 60_000, "b": special(tarfile.LNKTYPE, "a")}), "unpacks to more"),
    "large-header": (tar_of({"a" * 200_000: ""}), "unpacks to more"),
    "many": (tar_of({str(index): "" for index in range(11)}), "more than 10 entries"),
    "cut": (tar_of({"a": "text"})[:-6], "damaged"),
    "second-header-garbled": (_PLAIN[:1024] + b"?" * 512 + _PLAIN[1536:], "damaged"),
    "second-header-cut": (_PLAIN[:1100], "damaged"),
    "web-page": (b"<html>", "not a tar file"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_refused(tmp_path, monkeypatch, case):
    monkeypatch.setattr(archives, "MAX_ENTRIES", 10)
    data, expected = REFUSED[case]
    with pytest.raises(SourceError, match=expected):
        unpack(tmp_path, data)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["archive", "out"]


def test_absolute_paths_and_links_are_refused(tmp_path_factory):
    outside = str(tmp_path_factory.mktemp("outside") / "x")
    for files in ({outside: ""}, {"a": link(outside)}):
        with pytest.raises(SourceError, match="leads outside"):
            unpack(tmp_path_factory.mktemp("inside"), tar_of(files))
