"""Write a report's files into its folder, without harming the user's own files there.

A manifest in the folder records each file that a report wrote, with a hash of its content. A later report replaces or
removes a file only if it still has that content.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import xxhash

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import warn
from probestore.store.files import write_atomically
from probestore.store.hashing import stays_inside

PAGE = "index.html"
_MANIFEST = ".report.json"
# In a copied folder, an unedited file can be slightly newer than the manifest, since files are copied in any order.
_MTIME_TOLERANCE_SECONDS = 0.5


@dataclass(frozen=True)
class Manifest:
    """The record of what a report wrote. It is stored as JSON under these field names.

    Attributes
    ----------
    stamp
        A hash of everything that the report shows. It is "" while the report is being written.
    forms
        The formats in which all the figures are exported, such as "svg", or "svg column" for the width of one
        column of a paper.
    files
        The files' paths in the folder.
    hashes
        For each file, the hashes of the contents that count as the report's own: one or, while the file is being
        replaced, the old and the new. The first release of probestore recorded none.
    charts
        For each exported figure, a hash of the chart that it shows.
    """

    stamp: str = ""
    forms: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    hashes: dict[str, list[str]] = field(default_factory=dict)
    charts: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, out: Path) -> "Manifest":
        """Read the manifest in the folder `out`. A missing or damaged one counts as empty."""
        with suppress(OSError, ValueError, TypeError, RecursionError):
            return cls(**json.loads((out / _MANIFEST).read_bytes()))
        return cls()

    def write(self, out: Path) -> None:
        """Write the manifest into the folder `out`."""
        write_atomically(out / _MANIFEST, json.dumps(asdict(self)).encode())

    def find_unedited_files(self, out: Path) -> dict[str, str]:
        """Return the hash, by path, of each file in `out` that is still as a report wrote it."""
        # Only look where a report writes, whatever paths the manifest lists.
        candidates = [out / PAGE, *out.glob("data/*"), *out.glob("tables/*"), *out.glob("figures/*")]
        unedited = {}
        for path in candidates:
            name = path.relative_to(out).as_posix()
            if name in self.files and path.is_file():
                content_hash = _hash_bytes(path.read_bytes())
                if self._is_unedited(out, name, content_hash):
                    unedited[name] = content_hash
        return unedited

    def _is_unedited(self, out: Path, name: str, content_hash: str) -> bool:
        """Return whether a listed file, whose content has this hash, is as a report wrote it."""
        if self.hashes:
            return content_hash in self.hashes.get(name, [])
        # The first release recorded no hashes. It wrote its manifest last, so any file that is newer has been edited.
        return (out / name).stat().st_mtime <= (out / _MANIFEST).stat().st_mtime + _MTIME_TOLERANCE_SECONDS


def _hash_bytes(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def require_unedited_page(out: Path) -> None:
    """Raise if the folder has an index.html that no report wrote, or that has been edited."""
    if (out / PAGE).exists() and PAGE not in Manifest.read(out).find_unedited_files(out):
        raise ProbestoreError(
            f"{out / PAGE} was not written by a report, or has been edited since. Move it, or give another --out."
        )


def require_study_outside_report(study: object, out: Path) -> None:
    """Raise if `study` is one of the study files (TOML settings of a run) that the report in `out` wrote.

    Running that study would write a new report over the study file and the files beside it.
    """
    if not isinstance(study, str | Path) or not Path(study).is_file():
        return
    report_files = [(out / name).resolve() for name in Manifest.read(out).files]
    if Path(study).resolve() in report_files:
        raise ProbestoreError(f"{study} is part of the report in {out}, which this would replace. Give another --out.")


def replace_files(out: Path, new_files: Mapping[str, bytes], files_to_keep: Iterable[str], manifest: Manifest) -> None:
    """Write a report's files, and remove those of the earlier report that are not in `files_to_keep`.

    A file that the user made or edited is left as it is, with a warning. `manifest` gives the new stamp, formats and
    chart hashes. Its `files` and `hashes` are filled in here.
    """
    for name in new_files:
        if not stays_inside(name):  # Files are named after the store's tasks and tables, which may be a stranger's.
            raise ProbestoreError(f"The store names a table {name!r}, which would be written outside {out}.")
    earlier = Manifest.read(out)
    old_hashes = earlier.find_unedited_files(out)
    users_files = [name for name in (*new_files, *earlier.files) if name not in old_hashes and (out / name).exists()]
    if users_files:
        names = join_names(users_files, 6)
        warn(f"These files in {out} are not as a report wrote them, and are left as they are: {names}.")
    new_hashes = {name: _hash_bytes(data) for name, data in new_files.items() if name not in users_files}

    # While writing, both a file's old and its new content count as the report's own. If the process is killed midway,
    # the next report then does not mistake either for a user's edit.
    either_hash = {name: [old_hash] for name, old_hash in old_hashes.items()}
    for name, new_hash in new_hashes.items():
        either_hash.setdefault(name, []).append(new_hash)
    Manifest(files=list(either_hash), hashes=either_hash).write(out)

    final_hashes = {name: old_hashes[name] for name in files_to_keep} | new_hashes
    for name in old_hashes.keys() - final_hashes.keys():  # Such as quoted text, which --no-text leaves out.
        (out / name).unlink()
    for name in new_hashes:
        write_atomically(out / name, new_files[name])

    hashes = {name: [content_hash] for name, content_hash in final_hashes.items()}
    charts = {name: chart_hash for name, chart_hash in manifest.charts.items() if name in final_hashes}
    replace(manifest, files=list(final_hashes), hashes=hashes, charts=charts).write(out)
