"""Writing a report's folder. It is left alone if nothing that it shows has changed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say
from probestore.core.resources.display_names import names_in
from probestore.core.resources.names import resolve
from probestore.declarations.declaration import Declaration
from probestore.reports.content import Report
from probestore.reports.folder import PAGE, Manifest, replace_files, require_own_page
from probestore.reports.narrowing import NarrowedRepository, Only
from probestore.reports.study_files import study_files
from probestore.store.hashing import digest
from probestore.store.records import StoredResult
from probestore.store.repository import Repository

if TYPE_CHECKING:
    from probestore.reports.findings.boards import Tester


@dataclass(frozen=True)
class Request:
    out: Path
    exports: Sequence[str] = ()
    width: str = "page"
    text: bool = True
    only: Only = field(default_factory=Only)


def publish(whole: Repository, request: Request, test: "Tester") -> Path:
    forms = [resolve("export format", form, ["svg", "pdf", "png"]) for form in request.exports]
    request = replace(request, exports=forms, width=resolve("width", request.width, ["page", "column"]))
    out, tasks = request.out, whole.tasks()
    if out.resolve().is_relative_to(whole.path):
        raise ProbestoreError(f"{out} is inside the store. Give --out a folder beside it.")
    # A cell that is refitted keeps its address, so its time counts too.
    stored = [(entry.result.address, entry.written) for entry in _shown_cells(whole)]
    if not tasks:
        raise ProbestoreError(f"{whole.path} holds no results. Run `probestore analyse` first.")
    repository = NarrowedRepository(whole, request.only)

    def build() -> Report:
        from probestore.reports.outline import outline

        report = outline(repository, request.text, test)
        shown = [section.name for section in report.sections if section.name in tasks]
        return replace(report, studies=study_files(repository, shown, out / "data"))

    declared = [repr(whole.declaration(task)) for task in tasks]
    extracted = [(group.fingerprint, group.provenance.as_record()) for group in whole.groups()]
    labels = [items.about(whole.path) for items in dict.fromkeys(group.items for group in whole.groups())]
    steps = {model: whole.versions.lineage(model).columns for model in whole.versions.models}
    asked = [request.text, repository.named_tasks, request.only.models, request.only.languages]
    studies = [*map(digest, whole.studies()), *(weights.folder for weights in whole.versions.current_models.values())]
    content = digest([stored, declared, extracted, labels, steps, whole.model_labels(), asked, studies])
    with names_in(whole.path):
        return _write(request, build, content)


def _shown_cells(repository: Repository) -> Iterator[StoredResult]:
    """A probe's fits are left unread: its scores are written again whenever they are."""
    for task in repository.tasks():
        for part in repository.parts(task):
            if part != repository.declaration(task).fit_part:
                yield from repository.results(task, part)


def publish_maps(declaration: Declaration, tables: dict[str, pd.DataFrame], out: Path) -> Path:
    from probestore.reports.outline import lone_outline

    content = digest(tables["languages"].to_dict("list"))
    page = _write(Request(out, ["svg"]), lambda: lone_outline(declaration, tables), content)
    say(f"The maps and trees are in {page}, and as SVG in {out / 'figures'}.")
    return page


def _write(request: Request, build: Callable[[], Report], content: str) -> Path:
    out, forms = request.out, request.exports
    at_width = "" if request.width == "page" else f" {request.width}"
    require_own_page(out)
    stamp, earlier = digest([content, version("probestore")]), Manifest.read(out)
    is_whole = all((out / name).is_file() for name in earlier.files)
    if earlier.stamp == stamp and is_whole and {form + at_width for form in forms} <= set(earlier.forms):
        return out / PAGE
    from altair.utils.schemapi import debug_mode

    from probestore.reports import exports, page

    say("Writing the report")
    exported = [name for name in earlier.own_files(out) if name.startswith("figures/")]
    # The first release did not record what its figures show, so they are drawn again.
    forms = sorted({*forms, *(name.rpartition(".")[2] for name in exported if not earlier.hashes)})
    if forms:
        exports.require_converter()
    # Checking each piece of each chart against the schema would take most of the time.
    with debug_mode(False):
        report = build()
        files = dict(chain(exports.data_files(report), exports.figure_files(report, forms, request.width)))
        files[PAGE] = page.render(report).encode()
        charts = exports.chart_hashes(report, [*files, *exported])
    current = [name for name in exported if name in charts and charts[name] == earlier.charts.get(name)]
    if outdated := set(exported) - set(current) - set(files):
        say(f"{len(outdated)} exported figures may no longer show these results, and are removed. --export makes them.")
    untouched = [own for own in earlier.forms if own.split()[0] not in forms and earlier.stamp == stamp and is_whole]
    complete = [*(form + at_width for form in forms), *untouched]
    replace_files(out, files, current, Manifest(stamp, sorted(set(complete)), charts=charts))
    return out / PAGE
