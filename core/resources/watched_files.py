"""Noticing that a model's files change while a command runs, as when a training job saves over `best/`."""

from collections.abc import Callable, Iterable
from pathlib import Path

import xxhash

ListFiles = Callable[[Path], list[Path]]


class WatchedFiles:
    """Some files of a folder, with the hash that they had when a command first read them."""

    def __init__(self, folder: Path, list_files: ListFiles) -> None:
        self._folder, self._list_files = folder, list_files
        # The stamps come first, so that a change during the hashing shows in them.
        self._stamps = self._read_stamps()
        self.hash = hash_of(self._stamps)

    def have_changed(self) -> bool:
        """Tell whether the files now hold other bytes. They are read again only if a size or a time has changed."""
        try:
            stamps = self._read_stamps()
            # Nothing wrong can be read from files that are gone, and a Trainer deletes old checkpoints as it goes.
            if not stamps or stamps == self._stamps:
                return False
            if hash_of(stamps) != self.hash:
                return True
        except FileNotFoundError:
            return self._folder.exists()
        self._stamps = stamps
        return False

    def _read_stamps(self) -> dict[Path, tuple[int, ...]]:
        stamps: dict[Path, tuple[int, ...]] = {}
        for path in self._list_files(self._folder):
            status = path.stat()
            stamps[path] = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        return stamps


def hash_of(paths: Iterable[Path]) -> str:
    """Return one hash of the files' bytes."""
    state = xxhash.xxh3_128()
    for path in sorted(path for path in paths if path.is_file()):
        with path.open("rb") as file:
            while chunk := file.read(1 << 22):
                state.update(chunk)
    return state.hexdigest()
