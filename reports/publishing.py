"""Write a report's folder: the entry point for `probestore report` and `probestore coverage --out`.

The folder's *manifest*, its record of what a report wrote, has a *stamp*: a hash of everything that the report shows.
If the stamp has not changed, nothing is written. The modules that build and draw a report are imported only after that
check, since Altair is slow to load.

The *store* is the folder of hidden states and results, which a `Repository` reads. A *group* is the stored hidden
states of one model on one split. A *study* is the settings of a run.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import say
from probestore.common.spellings import split_at_commas
from probestore.core.resources.display_names import use_display_names
from probestore.core.resources.names import resolve_name
from probestore.declarations.declaration import Declaration
from probestore.reports.content import Report
from probestore.reports.folder import PAGE, Manifest, replace_files, require_unedited_page
from probestore.reports.narrowing import NarrowedRepository, ReportFilter
from probestore.reports.study_files import make_study_files
from probestore.store.hashing import digest
from probestore.store.records import StoredResult
from probestore.store.repository import Repository

if TYPE_CHECKING:
    from probestore.reports.findings.leaderboards import CompareModels


@dataclass(frozen=True)
class ReportRequest:
    """What the user asked of a report.

    Attributes
    ----------
    out
        The folder to write to.
    exports
        The formats to export figures in: "svg", "pdf" or "png".
    width
        The width of the exported figures: that of a paper's "page", or of one "column".
    text
        Whether the report may quote the corpora's text.
    only
        The tasks, models and languages to show.
    figures
        The numbers of the figures to export, such as "2.1" or "2.1,3.4". With none, all are exported.
    """

    out: Path
    exports: Sequence[str] = ()
    width: str = "page"
    text: bool = True
    only: ReportFilter = field(default_factory=ReportFilter)
    figures: Sequence[str] = ()


def publish(repository: Repository, request: ReportRequest, run_tests: "CompareModels") -> Path:
    """Write the report of a store, and return the path of its page. `run_tests` runs the findings' paired tests."""
    typed_formats = split_at_commas(request.exports)
    file_formats = [resolve_name("export format", name, ["svg", "pdf", "png"]) for name in typed_formats]
    paper_width = resolve_name("width", request.width, ["page", "column"])
    numbers = split_at_commas(map(str, request.figures))
    if numbers and not file_formats:
        file_formats = ["pdf"]
    request = replace(request, exports=file_formats, width=paper_width, figures=numbers)
    tasks = repository.tasks()
    if not repository.is_published and request.out.resolve().is_relative_to(repository.path):
        raise ProbestoreError(f"{request.out} is inside the store. Give --out a folder beside it.")
    if not tasks:
        raise ProbestoreError(f"{repository.path} holds no results. Run `probestore analyse` first.")
    narrowed = NarrowedRepository(repository, request.only)

    def build_content() -> Report:
        from probestore.reports.outline import build_report

        report = build_report(narrowed, request.text, run_tests)
        shown_tasks = [section.name for section in report.sections if section.name in tasks]
        return replace(report, studies=make_study_files(narrowed, shown_tasks, request.out / "data"))

    content_hash = _hash_content(repository, request, narrowed.named_tasks)
    with use_display_names(repository.path):  # Use the labels that the user gave this store's models.
        return _write_if_changed(request, build_content, content_hash)


def _hash_content(repository: Repository, request: ReportRequest, named_tasks: list[str]) -> str:
    """Hash everything in the store and the request that a report's content depends on."""
    groups = repository.groups()
    versions = repository.versions  # The record of which weights each model's name stands for.
    # A result's address is a hash of its inputs and settings. It stays the same if the result is computed again, so the
    # time when the result was written counts too.
    results = [(stored.result.address, stored.written) for stored in _results_without_fits(repository)]
    declarations = [repr(repository.declaration(task)) for task in repository.tasks()]
    hidden_states = [(group.fingerprint, group.provenance.as_record()) for group in groups]
    splits = dict.fromkeys(group.items for group in groups)  # `items` are a split's text and labels.
    split_descriptions = [items.read_metadata(repository.path) for items in splits]
    series_and_steps = {model: versions.lineage(model).columns for model in versions.models}
    choices = [request.text, named_tasks, request.only.models, request.only.languages]
    # The report includes study files, which are made from the recorded commands and the models' folders.
    study_inputs = [digest(record) for record in repository.studies()]
    study_inputs += [weights.folder for weights in versions.current_models.values()]
    model_labels = repository.model_labels()
    return digest(
        [
            results,
            declarations,
            hidden_states,
            split_descriptions,
            series_and_steps,
            model_labels,
            choices,
            study_inputs,
        ]
    )


def _results_without_fits(repository: Repository) -> Iterator[StoredResult]:
    """Yield all current results except the many *fits*, which hold each seed's predictions.

    A task's `parts` are its kinds of result, such as scores and fits. Whenever a fit is written, so are its scores, so
    a change in a fit is still noticed.
    """
    for task in repository.tasks():
        for part in repository.parts(task):
            if part != repository.declaration(task).fit_part:
                yield from repository.results(task, part)


def publish_maps(declaration: Declaration, tables: dict[str, pd.DataFrame], out: Path) -> Path:
    """Write a report of the tables from `api.coverage`, with its figures as SVG, and return the path of its page.

    The tables say which languages some models were trained on, and where those languages are spoken.
    """
    from probestore.reports.outline import build_report_without_store

    content_hash = digest(tables["languages"].to_dict("list"))
    request = ReportRequest(out, exports=["svg"])
    page = _write_if_changed(request, lambda: build_report_without_store(declaration, tables), content_hash)
    say(f"The maps and trees are in {page}, and as SVG in {out / 'figures'}.")
    return page


def _write_if_changed(request: ReportRequest, build_content: Callable[[], Report], content_hash: str) -> Path:
    """Write the report unless its folder already has this content and the requested exports. Return its page."""
    out = request.out
    require_unedited_page(out)
    stamp = digest([content_hash, version("probestore")])  # Another release may draw the same content differently.
    earlier = Manifest.read(out)
    is_unchanged = earlier.stamp == stamp and all((out / name).is_file() for name in earlier.files)
    # `forms` names the formats in which all the figures are already exported. Only the built report can tell whether
    # a figure's number exists.
    if is_unchanged and not request.figures and _name_exports(request.exports, request.width) <= set(earlier.forms):
        return out / PAGE

    say("Writing the report")
    old_figures = [name for name in earlier.find_unedited_files(out) if name.startswith("figures/")]
    file_formats = set(request.exports)
    numbers = request.figures
    if old_figures and not earlier.hashes:  # The first release recorded no hashes, so all figures are exported again.
        file_formats.update(name.rpartition(".")[2] for name in old_figures)
        numbers = ()
    files, chart_hashes = _make_files(build_content, sorted(file_formats), request.width, numbers, old_figures)

    # An earlier export is kept if its chart is still the same.
    still_valid = [
        name for name in old_figures if name in chart_hashes and chart_hashes[name] == earlier.charts.get(name)
    ]
    outdated = set(old_figures) - set(still_valid) - set(files)
    if outdated:
        say(f"{len(outdated)} exported figures may no longer show these results, and are removed. --export makes them.")

    new_exports = _name_exports(sorted(file_formats), request.width)
    complete_exports = set() if numbers else set(new_exports)
    if is_unchanged:  # An earlier export is then still whole, unless some of it was just replaced at another width.
        for export in earlier.forms:
            if export in new_exports or export.split()[0] not in file_formats:
                complete_exports.add(export)
    replace_files(out, files, still_valid, Manifest(stamp, sorted(complete_exports), charts=chart_hashes))
    if numbers:
        exported = [out / name for name in files if name.startswith("figures/")]
        say(f"Exported {join_names(exported, 4)}.")
    return out / PAGE


def _name_exports(file_formats: Sequence[str], paper_width: str) -> set[str]:
    """Name exports as a manifest does: "svg" at a page's width, and "svg column" at a column's."""
    if paper_width == "page":
        return set(file_formats)
    return {f"{file_format} {paper_width}" for file_format in file_formats}


def _make_files(
    build_content: Callable[[], Report],
    file_formats: Sequence[str],
    paper_width: str,
    numbers: Sequence[str],
    old_figures: Sequence[str],
) -> tuple[dict[str, bytes], dict[str, str]]:
    """Build the report, and return its files' bytes and its charts' hashes, both by path.

    `numbers` are those of the figures to export. With none, all are exported.
    There is a hash for each new figure, and for each of `old_figures` whose chart the report still has.
    """
    from altair.utils.schemapi import debug_mode

    from probestore.reports import exports, page

    if file_formats:
        exports.require_address_space()
    # In its debug mode Altair checks each piece of each chart against the schema, which would take most of the time.
    with debug_mode(False):
        report = build_content()
        blocks_to_export = exports.select_blocks(report, numbers)
        table_files = dict(exports.make_table_files(report))
        files = dict(exports.make_data_files(report)) | table_files
        files.update(exports.make_figure_files(blocks_to_export, file_formats, paper_width))
        files[PAGE] = page.render_page(report, table_files).encode()
        return files, exports.hash_charts(report, [*files, *old_figures])
