"""Writing a report's folder. It is left alone if nothing that it shows has changed."""

from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.errors import ProbestoreError
from probestore.messages import say
from probestore.reports.content import Section
from probestore.reports.folder import PAGE, Manifest, replace_files, require_own_page
from probestore.store import cell_folders
from probestore.store.cells import StoredCell
from probestore.store.files import digest
from probestore.store.index import Index
from probestore.store.reader import Reader
from probestore.studies.names import resolve


def publish(index: Index, out: Path, exports: Sequence[str], text: bool) -> Path:
    store = Reader(index)
    forms = [resolve("export format", form, ["svg", "pdf", "png"]) for form in exports]
    if out.resolve().is_relative_to(index.path):
        raise ProbestoreError(f"{out} is inside the store. Give --out a folder beside it.")
    # A cell that is refitted keeps its address, so its time counts too.
    stored = [(entry.cell.address, entry.written) for entry in _shown_cells(index)]
    if not store.tasks():
        raise ProbestoreError(f"{index.path} holds no results. Run `probestore analyse` first.")

    def sections() -> Sequence[Section]:
        from probestore.reports.outline import outline

        return outline(store, index, text)

    declared = [repr(index.declaration(task)) for task in store.tasks()]
    extracted = [(group.fingerprint, group.provenance.as_record()) for group in index.groups()]
    labels = [items.about(index.path) for items in dict.fromkeys(group.items for group in index.groups())]
    steps = {model: index.contents.holders.lineage(model).columns for model in index.contents.holders.models}
    return _write(out, sections, forms, digest([stored, declared, extracted, labels, steps, text]))


def _shown_cells(index: Index) -> Iterator[StoredCell]:
    """A probe's fits are left unread: its scores are written again whenever they are."""
    for task in cell_folders.tasks(index.path):
        for part in cell_folders.parts(index.path, task):
            if part != index.declaration(task).fit_part:
                yield from index.cells(task, part)


def publish_maps(declaration: Declaration, tables: dict[str, pd.DataFrame], out: Path) -> Path:
    from probestore.reports.outline import lone_outline

    page = _write(out, lambda: lone_outline(declaration, tables), ["svg"], digest(tables["languages"].to_dict("list")))
    say(f"The maps and trees are in {page}, and as SVG in {out / 'figures'}.")
    return page


def _write(out: Path, build: Callable[[], Sequence[Section]], forms: Sequence[str], content: str) -> Path:
    require_own_page(out)
    stamp, earlier = digest([content, version("probestore")]), Manifest.read(out)
    is_whole = all((out / name).is_file() for name in earlier.files)
    if earlier.stamp == stamp and is_whole and set(forms) <= set(earlier.forms):
        return out / PAGE
    from altair.utils.schemapi import debug_mode

    from probestore.reports import exports, page

    say("Writing the report")
    exported = [name for name in earlier.own_files(out) if name.startswith("figures/")]
    # The first release did not record what its figures show, so they are drawn again.
    forms = sorted({*forms, *(name.rpartition(".")[2] for name in exported if not earlier.hashes)})
    # Checking each piece of each chart against the schema would take most of the time.
    with debug_mode(False):
        sections = build()
        files = dict(chain(exports.table_files(sections), exports.figure_files(sections, forms)))
        files[PAGE] = page.render(sections).encode()
        charts = exports.chart_hashes(sections, [*files, *exported])
    current = [name for name in exported if name in charts and charts[name] == earlier.charts.get(name)]
    if outdated := set(exported) - set(current) - set(files):
        say(f"{len(outdated)} exported figures may no longer show these results, and are removed. --export makes them.")
    complete = [*forms, *(earlier.forms if earlier.stamp == stamp and is_whole else ())]
    replace_files(out, files, current, Manifest(stamp, sorted(set(complete)), charts=charts))
    return out / PAGE
