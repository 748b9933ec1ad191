"""Writing a report's folder. It is left alone if nothing that it shows has changed."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.errors import ProbestoreError
from probestore.messages import say
from probestore.reports.content import Section
from probestore.store import cells
from probestore.store.files import digest, write_atomically
from probestore.store.index import Index
from probestore.store.reader import Reader
from probestore.studies.names import resolve

_MANIFEST = ".report.json"


def publish(index: Index, out: Path, exports: Sequence[str], text: bool) -> Path:
    store = Reader(index)
    forms = [resolve("export format", form, ["svg", "pdf", "png"]) for form in exports]
    if out.resolve().is_relative_to(index.path):
        raise ProbestoreError(f"{out} is inside the store. Give --out a folder beside it.")
    # A cell that is refitted keeps its address, so its time counts too.
    folders = cells.all_folders(index.path)
    stored = [(folder.relative_to(index.path).as_posix(), folder.stat().st_mtime_ns) for folder in folders]
    if not stored:
        raise ProbestoreError(f"{index.path} holds no results. Run `probestore analyse` first.")

    def sections() -> Sequence[Section]:
        from probestore.reports.outline import outline

        return outline(store, index, text)

    declared = [repr(index.declaration(task)) for task in store.tasks()]
    return _write(out, sections, forms, digest([stored, declared, sorted(index.fingerprints()), text]))


def publish_maps(declaration: Declaration, tables: dict[str, pd.DataFrame], out: Path) -> Path:
    from probestore.reports.outline import lone_outline

    page = _write(out, lambda: lone_outline(declaration, tables), ["svg"], digest(tables["languages"].to_dict("list")))
    say(f"The maps and trees are in {page}, and as SVG in {out / 'figures'}.")
    return page


def _write(out: Path, build: Callable[[], Sequence[Section]], forms: Sequence[str], content: str) -> Path:
    stamp, earlier = digest([content, sorted(forms), version("probestore")]), {"stamp": "", "files": []}
    with suppress(OSError, ValueError):
        earlier |= json.loads((out / _MANIFEST).read_bytes())
    if earlier["stamp"] == stamp and all((out / name).is_file() for name in earlier["files"]):
        return out / "index.html"
    from altair.utils.schemapi import debug_mode

    from probestore.reports import exports, page

    say("Writing the report")
    # Checking each piece of each chart against the schema would take most of the time.
    with debug_mode(False):
        sections = build()
        files = dict(chain(exports.table_files(sections), exports.figure_files(sections, forms)))
        files["index.html"] = page.render(sections).encode()
    # Our own earlier files go, or --no-text would leave text behind.
    for path in chain(out.glob("tables/*"), out.glob("figures/*")):
        if path.relative_to(out).as_posix() in earlier["files"]:
            path.unlink()
    write_atomically(out / _MANIFEST, json.dumps({"stamp": "", "files": list(files)}).encode())
    for name, data in files.items():
        write_atomically(out / name, data)
    write_atomically(out / _MANIFEST, json.dumps({"stamp": stamp, "files": list(files)}).encode())
    return out / "index.html"
