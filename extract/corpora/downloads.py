"""Download a published file, such as a split of a built-in corpus, once, and keep it in the data folder.

`core/resources/known_corpora.py` lists the files' addresses and checksums. The environment variable PROBESTORE_DATA
moves the data folder, and PROBESTORE_MIRROR names a server to download from instead.
"""

import hashlib
import logging
import os
from pathlib import Path

from probestore.common.errors import DownloadError, ProbestoreError, summarise_error
from probestore.common.messages import say
from probestore.core.resources.known_corpora import get_download_address, read_checksums
from probestore.extract import libraries


def get_data_folder() -> Path:
    """Return the folder that downloads are kept in: PROBESTORE_DATA, or else one in the user's cache."""
    configured = os.environ.get("PROBESTORE_DATA")
    if configured:
        return Path(configured).expanduser()
    import pooch

    return Path(pooch.os_cache("probestore"))


def fetch(name: str) -> Path:
    """Return the local copy of a published file, and download it first if there is none.

    `name` is its path within the data folder. A copy that is already there is checked, and needs no network.
    """
    path = get_data_folder() / name
    checksum = read_checksums().get(name)
    if not path.is_file():
        _download(name, path, checksum)
    elif checksum and hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
        raise ProbestoreError(
            f"{path} does not match the published file's checksum. Delete it to download it again, or, "
            "if you changed it on purpose, give its folder to --data."
        )
    return path


def _download(name: str, path: Path, checksum: str | None) -> None:
    """Download the published file `name` to `path`, and check it against `checksum` if one is known."""
    import pooch

    mirror = os.environ.get("PROBESTORE_MIRROR", "").rstrip("/")
    address = f"{mirror}/{name}" if mirror else get_download_address(name)
    if checksum:
        say(f"Downloading {address}")
    else:
        say(f"Downloading {address} (pinned to a commit; no checksum is known)")
    libraries.set_level(pooch.get_logger(), logging.WARNING)
    try:
        pooch.retrieve(address, checksum, fname=path.name, path=path.parent)
    except ValueError:  # This is how pooch reports a wrong checksum.
        raise ProbestoreError(f"{address} did not match its checksum, and was discarded. Try again later.") from None
    except OSError as error:
        # A server's answer, such as "404 Not Found", is worth quoting. A failed connection's message is not.
        server_answered = getattr(error, "response", None) is not None
        reason = summarise_error(error) if server_answered else type(error).__name__
        raise DownloadError(
            f"{address} could not be downloaded ({reason}). Check your network, or copy the file to {path}."
        ) from None
