"""Fetch a corpus from its publisher into the cache, once, however many processes ask."""

import sys
from pathlib import Path

import pooch
from filelock import FileLock

from datamodules.paths import cache_root
from datamodules.releases import LICENCES, ON_REQUEST, RELEASES
from graphs.errors import TurngraphError, unknown_name

TIMEOUT_SECONDS = 20


def download(corpus: str, edition: str | None = None, option: str = "--data.path") -> Path:
    """The folder that holds an edition of `corpus`; by default, the usual one.

    Args:
        option: How the user can name a copy of their own instead.
    """
    if corpus in ON_REQUEST:
        raise TurngraphError(ON_REQUEST[corpus])
    editions = RELEASES[corpus]
    edition = edition or next(iter(editions))
    if edition not in editions:
        raise unknown_name(f"edition of {corpus}", edition, editions)
    release = editions[edition]
    folder = cache_root() / "corpora" / corpus / edition

    def missing() -> list[str]:
        return [name for name, sha256 in release.files.items() if not _holds(folder / name, sha256)]

    if not missing():  # No lock is taken, so a filled cache may be read-only.
        return folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire()
    except OSError as error:
        raise TurngraphError(
            f"Cannot write to {folder} ({error.strerror}). Set TURNGRAPH_CACHE to another folder."
        ) from error
    with lock:
        if names := missing():
            print(
                f"Downloading {corpus} ({edition}). Licence: {LICENCES[corpus]}.", file=sys.stderr
            )
        try:
            for name in names:
                # pooch writes to a temporary file and moves it only once the hash is right.
                pooch.retrieve(
                    f"{release.url}/{name}",
                    release.files[name],
                    fname=name,
                    path=folder,
                    downloader=_fetch,
                )
        except (OSError, ValueError) as error:
            urls = ", ".join(f"{release.url}/{name}" for name in missing())
            raise TurngraphError(
                f"Could not download {corpus}: {_cause(error)}. Put {urls} in {folder}, or give "
                f"a copy as {option}."
            ) from error
    return folder


def _holds(path: Path, sha256: str | None) -> bool:
    return path.is_file() and (sha256 is None or pooch.file_hash(str(path)) == sha256)


def _fetch(url: str, temporary: str, _: object) -> None:
    pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, temporary, None)
    # Without a hash to catch it, a proxy's sign-in page would stay in the cache for good.
    with Path(temporary).open("rb") as content:
        if content.read(256).lstrip().startswith(b"<"):
            raise ValueError("the server sent a web page in place of the file")


def _cause(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    if "does not match the known hash" in str(error):
        return "the file does not have the SHA-256 of the published one"
    if isinstance(error, OSError):
        return error.strerror or "the connection failed"
    return str(error)
