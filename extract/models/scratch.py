"""The temporary disk that weights wait on."""

import shutil
from pathlib import Path

from probestore.errors import ProbestoreError
from probestore.messages import size_in_words


def require_disk(what: str, folder: Path, size: int, other_cures: str = "") -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise ProbestoreError(
            f"{what} needs {size_in_words(size)} of temporary disk, and {folder.parent} has "
            f"{size_in_words(free)} free. Set TMPDIR to a roomier folder{other_cures}."
        )
