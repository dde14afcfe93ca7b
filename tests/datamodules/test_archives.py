import gzip
import io
import tarfile
import zipfile

import pytest

from datamodules.archives import find_files
from graphs import limits
from graphs.errors import TurngraphError


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


PACKERS = {"corpus.zip": zipped, "corpus.tar.gz": tarred}


def contents(path):
    return {file.path.name: file.text() for file in find_files(path, r"\w+\.txt", "text files")}


@pytest.mark.parametrize("name", PACKERS)
def test_nested_archives_are_read_and_litter_is_not(tmp_path, name):
    members = {
        "corpus/test.txt": b"plain",
        "corpus/train.zip": zipped({"train/train.txt": "zipped"}),
        "corpus/dev.txt.gz": gzip.compress(b"gzipped"),
        "__MACOSX/corpus/litter.txt": b"litter",
    }
    (tmp_path / name).write_bytes(PACKERS[name](members))
    expected = {"test.txt": "plain", "train.txt": "zipped", "dev.txt": "gzipped"}
    assert contents(tmp_path / name) == contents(tmp_path) == expected


def test_a_path_may_lead_into_an_archive(tmp_path):
    (tmp_path / "all.zip").write_bytes(zipped({"v1/a.txt": "one", "v2/a.txt": "two"}))
    assert contents(tmp_path / "all.zip" / "v1") == {"a.txt": "one"}


@pytest.mark.parametrize("name", PACKERS)
def test_no_member_is_written_anywhere(tmp_path, name):
    path = tmp_path / "downloads" / name
    path.parent.mkdir()
    path.write_bytes(PACKERS[name]({"a.txt": b"a", "../up.txt": b"b", f"{tmp_path}/abs.txt": b"c"}))
    assert contents(path)["a.txt"] == "a"
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


def test_links_in_a_tar_are_not_followed(tmp_path):
    (tmp_path / "private.txt").write_text("private")
    with tarfile.open(tmp_path / "corpus.tar", "w") as archive:
        link = tarfile.TarInfo("a.txt")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "private.txt")
        archive.addfile(link)
    with pytest.raises(TurngraphError, match="does not hold"):
        contents(tmp_path / "corpus.tar")


@pytest.mark.parametrize("name", [*PACKERS, "a.txt.gz"])
def test_too_much_content_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    data = b"0" * 1001
    packed = PACKERS[name]({"a.txt": data}) if name in PACKERS else gzip.compress(data)
    (tmp_path / name).write_bytes(packed)
    with pytest.raises(TurngraphError, match="unpacks to more than"):
        contents(tmp_path / name)


def test_deep_nesting_is_refused(tmp_path):
    content = zipped({"a.txt": "a"})
    for _ in range(limits.MAX_ARCHIVE_DEPTH):
        content = zipped({"inner.zip": content})
    (tmp_path / "outer.zip").write_bytes(content)
    with pytest.raises(TurngraphError, match="inside 3 other archives"):
        contents(tmp_path / "outer.zip")


@pytest.mark.parametrize("name", PACKERS)
def test_a_cut_archive_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(PACKERS[name]({"a.txt": bytes(range(256)) * 99})[:150])
    with pytest.raises(TurngraphError, match=f"{name}: cannot be read"):
        contents(tmp_path / name)


def test_a_wrong_path_names_the_nearest(tmp_path):
    (tmp_path / "corpora" / "MELD").mkdir(parents=True)
    with pytest.raises(TurngraphError, match=f"Did you mean {tmp_path}/corpora/MELD"):
        contents(tmp_path / "corpra" / "meld")
    with pytest.raises(TurngraphError, match=f"nearest path that does is {tmp_path}"):
        contents(tmp_path / "xyz")
