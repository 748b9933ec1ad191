"""Tell a store's address from a folder, and open the store at an address. `location` is what the user gave."""

import shlex
from pathlib import Path
from typing import cast

from probestore.common.errors import ProbestoreError
from probestore.common.spellings import as_address, require_local_folder
from probestore.store import files
from probestore.store.published.bundles import HEAD
from probestore.store.published.publication import open_publication
from probestore.store.published.published_paths import PublishedPath
from probestore.store.published.transport import connect, refuse_credentials


def find_address(location: str | Path) -> str:
    """Return the address that a location stands for, or "" if it is an ordinary folder.

    A folder into which a published store's packs were downloaded counts as an address too.
    """
    address = as_address(location)
    if address or "://" in str(location):
        refuse_credentials(address or str(location))
    if address:
        return address
    folder = require_local_folder(location)
    return f"file://{folder.resolve().as_posix()}" if files.exists(folder / HEAD) else ""


def locate_store(location: str | Path) -> Path:
    """Return the path through which to read a folder, or the store at an address. Raise for an address with none."""
    if isinstance(location, PublishedPath):
        return location
    address = find_address(location)
    if not address:
        return require_local_folder(location)
    publication = open_publication(connect(address))
    if publication is None:
        raise ProbestoreError(
            f"There is no store at {address}. Check the address and, if it is private, your credentials. A copy to it "
            "shows only once it has finished."
        )
    return cast(Path, PublishedPath(publication))


def require_folder_to_write(location: str | Path) -> Path:
    """Return the folder of a store that a command will change. Raise for an address."""
    address = find_address(location)
    if address:
        raise ProbestoreError(
            f"{address} is an address, and this command writes to its store. Bring the store down first, with "
            f"`probestore copy --store {shlex.quote(address)} --to FOLDER`; add --layers or --language to take a part."
        )
    return require_local_folder(location)
