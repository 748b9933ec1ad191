"""Bringing a store to today's format. Every command that writes starts here, and none that only reads."""

from contextlib import suppress
from pathlib import Path

from probestore.messages import progress
from probestore.store import cell_folders
from probestore.store import root as store_root


def prepare(root: Path) -> None:
    """Create the store, or upgrade it.

    The marker comes first, so that an earlier release refuses the store rather than showing part of it. Each cell then
    moves to its shelf by one rename, and is read in either place, so an upgrade can stop at any moment.
    """
    store_root.create(root)
    folders = [folder for part in cell_folders.all_parts(root) for folder in cell_folders.unshelved_in(part)]
    entries = [
        entry for entry in cell_folders.read_all(root, folders, skip_damaged=True) if not entry.cell.home(root).exists()
    ]
    if not entries:
        return
    with progress(f"Upgrading {root} to format {store_root.FORMAT}, which rewrites no file", len(entries)) as advance:
        for entry in entries:
            home = entry.cell.home(root)
            home.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # Another process has moved it.
                entry.folder.rename(home)
            advance(1)
