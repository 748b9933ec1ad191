"""Published files, fetched once into the data folder."""

import hashlib
import logging
import os
from pathlib import Path

from probestore.common.errors import DownloadError, ProbestoreError, first_line
from probestore.common.messages import say
from probestore.core.resources.known_corpora import address_of, checksums
from probestore.extract import libraries


def data_folder() -> Path:
    if chosen := os.environ.get("PROBESTORE_DATA"):
        return Path(chosen).expanduser()
    import pooch

    return Path(pooch.os_cache("probestore"))


def fetch(name: str) -> Path:
    """The local copy of a published file. One that is already there needs no network."""
    path, checksum = data_folder() / name, checksums().get(name)
    if not path.is_file():
        _download(name, path, checksum)
    elif checksum and hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
        raise ProbestoreError(
            f"{path} does not match the published file's checksum. Delete it to download it again, or, "
            "if you changed it on purpose, give its folder to --data."
        )
    return path


def _download(name: str, path: Path, checksum: str | None) -> None:
    import pooch

    mirror = os.environ.get("PROBESTORE_MIRROR", "").rstrip("/")
    address = f"{mirror}/{name}" if mirror else address_of(name)
    say(f"Downloading {address}" + ("" if checksum else " (pinned to a commit; no checksum is known)"))
    libraries.set_level(pooch.get_logger(), logging.WARNING)
    try:
        pooch.retrieve(address, checksum, fname=path.name, path=path.parent)
    except ValueError:
        raise ProbestoreError(f"{address} did not match its checksum, and was discarded. Try again later.") from None
    except OSError as error:
        reason = first_line(error) if getattr(error, "response", None) is not None else type(error).__name__
        raise DownloadError(
            f"{address} could not be downloaded ({reason}). Check your network, or copy the file to {path}."
        ) from None
