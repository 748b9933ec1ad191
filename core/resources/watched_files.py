"""Hash a model's files, and notice if they change while a command runs.

A training job may save over a folder such as `best/` at any time. Vectors from the new weights must then not be stored
under the hash of the old ones, so commands ask `WatchedFiles.have_changed` before each write.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import xxhash

ListFiles = Callable[[Path], list[Path]]  # Takes a folder, and lists the files in it that matter.
_CHUNK_BYTES = 4 * 2**20


class WatchedFiles:
    """The files that `list_files` finds in a folder. `hash` is the hash that they had when this object was made."""

    def __init__(self, folder: Path, list_files: ListFiles) -> None:
        self._folder = folder
        self._list_files = list_files
        # The stamps are read first, so that a change during the hashing shows in them.
        self._stamps = self._read_stamps()
        self.hash = hash_files(self._stamps)

    def have_changed(self) -> bool:
        """Return whether the files now hold other bytes. They are hashed again only if a stamp has changed.

        A file's stamp is its size, times and inode.
        """
        try:
            stamps = self._read_stamps()
            # Files that are all gone count as unchanged. Nothing wrong can be read from them, and training deletes
            # old checkpoints as it goes.
            if not stamps or stamps == self._stamps:
                return False
            if hash_files(stamps) != self.hash:
                return True
        except FileNotFoundError:
            # A file vanished while it was read. That is a change, unless the whole folder has been deleted.
            return self._folder.exists()
        self._stamps = stamps
        return False

    def _read_stamps(self) -> dict[Path, tuple[int, ...]]:
        """Return each file's stamp, which is quicker to read than its bytes."""
        stamps: dict[Path, tuple[int, ...]] = {}
        for path in self._list_files(self._folder):
            status = path.stat()
            stamps[path] = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        return stamps


def hash_files(paths: Iterable[Path]) -> str:
    """Return one hash of the bytes of all the files, taken in the order of their paths."""
    hasher = xxhash.xxh3_128()
    for path in sorted(path for path in paths if path.is_file()):
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                hasher.update(chunk)
    return hasher.hexdigest()
