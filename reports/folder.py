"""A report's folder. It changes and removes only the files that a report wrote, as it wrote them."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import xxhash

from probestore.common.errors import ProbestoreError, listing
from probestore.common.messages import warn
from probestore.store.files import write_atomically

PAGE = "index.html"
_MANIFEST = ".report.json"
_SECONDS_OF_SLACK = 0.5  # A copy of the folder gives its files nearly one time, in any order.


@dataclass(frozen=True)
class Manifest:
    stamp: str = ""  # Of what the page shows; "" while it is being written.
    forms: list[str] = field(default_factory=list)  # Those in which every figure is exported, as "svg" or "svg column".
    files: list[str] = field(default_factory=list)
    hashes: dict[str, list[str]] = field(default_factory=dict)  # What each file may hold. The first release kept none.
    charts: dict[str, str] = field(default_factory=dict)  # For each exported figure, a hash of the chart that it shows.

    @classmethod
    def read(cls, out: Path) -> "Manifest":
        with suppress(OSError, ValueError, TypeError, RecursionError):
            return cls(**json.loads((out / _MANIFEST).read_bytes()))
        return cls()

    def write(self, out: Path) -> None:
        write_atomically(out / _MANIFEST, json.dumps(asdict(self)).encode())

    def own_files(self, out: Path) -> dict[str, str]:
        """The hash of each file that is there and is still as a report wrote it."""
        paths = [out / PAGE, *out.glob("data/*"), *out.glob("tables/*"), *out.glob("figures/*")]
        listed = {name: path for path in paths if (name := path.relative_to(out).as_posix()) in self.files}
        found = {name: _hash(path.read_bytes()) for name, path in listed.items() if path.is_file()}
        if self.hashes or not found:
            return {name: own for name, own in found.items() if own in self.hashes.get(name, [])}
        # The first release wrote its manifest last, so a later file has been edited.
        written = (out / _MANIFEST).stat().st_mtime + _SECONDS_OF_SLACK
        return {name: own for name, own in found.items() if listed[name].stat().st_mtime <= written}


def _hash(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def require_own_page(out: Path) -> None:
    if (out / PAGE).exists() and PAGE not in Manifest.read(out).own_files(out):
        raise ProbestoreError(
            f"{out / PAGE} was not written by a report, or has been edited since. Move it, or give another --out."
        )


def require_not_replaced(study: object, out: Path) -> None:
    """Refuse to run a report's own study file into that report, which would replace it and the files beside it."""
    is_file = isinstance(study, str | Path) and Path(study).is_file()
    if is_file and Path(str(study)).resolve() in [(out / name).resolve() for name in Manifest.read(out).files]:
        raise ProbestoreError(f"{study} is part of the report in {out}, which this would replace. Give another --out.")


def replace_files(out: Path, written: Mapping[str, bytes], kept: Iterable[str], manifest: Manifest) -> None:
    """Write these files, keep the `kept` ones of the earlier report, and remove its others."""
    earlier = Manifest.read(out)
    own = earlier.own_files(out)
    if theirs := [name for name in (*written, *earlier.files) if name not in own and (out / name).exists()]:
        warn(f"These files in {out} are not as a report wrote them, and are left as they are: {listing(theirs, 6)}.")
    new = {name: _hash(data) for name, data in written.items() if name not in theirs}
    # Either content counts as ours meanwhile, so that a report that is killed can be written again.
    either = {name: [hashes[name] for hashes in (own, new) if name in hashes] for name in own | new}
    Manifest(files=list(either), hashes=either).write(out)
    final = {name: own[name] for name in kept} | new
    for name in own.keys() - final.keys():  # Or --no-text would leave text behind.
        (out / name).unlink()
    for name in new:
        write_atomically(out / name, written[name])
    hashes = {name: [own] for name, own in final.items()}
    charts = {name: chart for name, chart in manifest.charts.items() if name in final}
    Manifest(manifest.stamp, manifest.forms, list(final), hashes, charts).write(out)
