"""Find a corpus's files in a folder or archive, as downloaded.

Archives are read in place. Nothing is unpacked to disk, so no member can write anywhere.
"""

import gzip
import io
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

from datamodules.files import File
from datamodules.paths import missing_path
from datamodules.splits import split_in_name
from graphs import limits
from graphs.errors import TurngraphError

ARCHIVE = re.compile(r"\.(zip|tar|tgz|gz|tar\.bz2|tar\.xz)$", re.IGNORECASE)
TAR = re.compile(r"\.(tar|tgz|tar\.\w+)$", re.IGNORECASE)
UNPACK_IT = "Unpack the text files yourself and give their folder."

Wanted = Callable[[Path], object]


def find_files(path: Path, pattern: str, expected: str) -> list[File]:
    """The files at or below `path` whose path ends in `pattern`, in any letter case.

    Args:
        path: A folder, an archive, a place inside an archive, or one file of any name.
        pattern: A regular expression for the last parts of the path.
        expected: The files in words, for the message when there are none.
    """
    matcher = re.compile(rf"(^|/)({pattern})$", re.IGNORECASE)

    def wanted(candidate: Path) -> object:
        return candidate.is_relative_to(path) and matcher.search(candidate.as_posix())

    existing = next(place for place in (path, *path.parents) if os.path.exists(place))  # noqa: PTH110
    if existing.is_dir() and existing == path:
        found = _search(_folder_files(path), wanted)
    elif existing.is_dir() or not ARCHIVE.search(existing.name):
        if existing != path:
            raise missing_path(path)
        return [File.on_disk(path)]
    elif existing == path and path.suffix.lower() == ".gz" and not TAR.search(path.name):
        return [_gunzipped(File.on_disk(path))]
    else:
        found = _search([File.on_disk(existing)], wanted)
    if not found:
        raise TurngraphError(f"{path} does not hold {expected}. Check the path and the corpus.")
    return found


def _search(files: list[File], wanted: Wanted, depth: int = 0) -> list[File]:
    """Archives named after a split are always opened; others only if nothing else is found."""
    found = [file for file in files if wanted(file.path)]
    archives = [file for file in files if ARCHIVE.search(file.path.name)]
    if found:
        splits = {split_in_name(file.path.name) for file in found}
        archives = [archive for archive in archives if _may_add_a_split(archive, splits)]
    for archive in archives:
        if depth == limits.MAX_ARCHIVE_DEPTH:
            raise archive.error(f"lies inside {depth} other archives, the limit. {UNPACK_IT}")
        found += _search(list(_members(archive, wanted)), wanted, depth + 1)
    return found


def _may_add_a_split(archive: File, found: set[str | None]) -> bool:
    # A tar must be read from end to end, and MELD's hold hours of video.
    split = split_in_name(archive.path.name)
    return split is not None and not (split in found and TAR.search(archive.path.name))


def _is_litter(name: str) -> bool:
    """Hidden files, macOS resource forks and Excel's lock files."""
    return name.startswith((".", "~$", "__MACOSX"))


def _folder_files(folder: Path) -> list[File]:
    def walk() -> Iterator[Path]:
        for parent, folders, names in os.walk(folder, followlinks=True):
            folders[:] = [name for name in folders if not _is_litter(name)]
            yield from (Path(parent, name) for name in names if not _is_litter(name))

    paths = list(islice(walk(), limits.MAX_FILES + 1))
    _check_count(folder, len(paths))
    return [File.on_disk(path) for path in sorted(paths)]


def _members(archive: File, wanted: Wanted) -> Iterator[File]:
    """The members that are wanted or are archives themselves."""

    def place(name: str) -> Path | None:
        parts = [part for part in PurePosixPath(name.replace("\\", "/")).parts if part != "/"]
        path = archive.path.joinpath(*parts)
        useful = wanted(path) or ARCHIVE.search(path.name)
        return path if useful and not any(map(_is_litter, parts)) else None

    if archive.suffix == ".zip":
        yield from _zip_members(archive, place)
    elif TAR.search(archive.path.name):
        yield from _tar_members(archive, place)
    elif wanted(archive.path.with_suffix("")):
        yield _gunzipped(archive)


def _zip_members(archive: File, place: Callable[[str], Path | None]) -> Iterator[File]:
    with archive.open() as stream, zipfile.ZipFile(stream) as zipped:
        entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
        _check_count(archive.path, len(entries))
        useful = {path: entry for entry in entries if (path := place(entry.filename))}
        # zipfile never gives more bytes than a member declares.
        check_unpacked_size(archive, sum(entry.file_size for entry in useful.values()))
        for path in sorted(useful):
            if ARCHIVE.search(path.name):
                yield File(path, partial(_open_zip_member, archive, useful[path].filename))
            else:
                yield File.in_memory(path, zipped.read(useful[path]))


def _open_zip_member(archive: File, name: str) -> io.BytesIO:
    with archive.open() as stream, zipfile.ZipFile(stream) as zipped:
        return io.BytesIO(zipped.read(name))


def _tar_members(archive: File, place: Callable[[str], Path | None]) -> Iterator[File]:
    """One pass, since a compressed tar has no index. Links and devices are passed over."""
    total = kept = 0
    with archive.open() as stream, tarfile.open(fileobj=stream, mode="r|*") as tar:
        for count, entry in enumerate(tar, 1):
            _check_count(archive.path, count)
            total += entry.size
            check_unpacked_size(archive, total, limits.MAX_ARCHIVE_BYTES)
            if entry.isfile() and (path := place(entry.name)):
                kept += entry.size
                check_unpacked_size(archive, kept)
                member = tar.extractfile(entry)
                assert member is not None
                yield File.in_memory(path, member.read())


def _gunzipped(archive: File) -> File:
    with archive.open() as stream, gzip.open(stream) as unpacked:
        # Seeking measures the content without holding it in memory.
        check_unpacked_size(archive, unpacked.seek(limits.MAX_UNPACKED_BYTES + 1))
        unpacked.seek(0)
        return File.in_memory(archive.path.with_suffix(""), unpacked.read())


def check_unpacked_size(archive: File, size: int, limit: int | None = None) -> None:
    limit = limit or limits.MAX_UNPACKED_BYTES
    if size > limit:
        raise archive.error(f"unpacks to more than {limit / 2**30:g} GiB, the limit. {UNPACK_IT}")


def _check_count(place: Path, count: int) -> None:
    if count > limits.MAX_FILES:
        raise TurngraphError(
            f"{place} holds more than {limits.MAX_FILES:,} files, the limit. "
            "Give the folder of the corpus itself."
        )
