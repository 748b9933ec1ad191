"""Build a report's content in order: the findings, a section for each analysis in the store, and the methods.

`publishing.py` calls this, and then writes the content out.

- The *store* is the folder of results.
- The *findings* are the opening section, which sums up the best scores.
- An analysis's *declaration* describes it as data, and lists its *views*: the kinds of figure that it asks for.
- A *block* is a numbered figure of the report. Its menus choose among its *panels*, each a chart or a table.

An `AnalysisResults` holds three selections of one analysis's results. `main` has the whole train split, and only a few
checkpoints of any training run. `all_checkpoints` has every checkpoint, and `all_sizes`, unless it is None, every size
of train.
"""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from probestore.common.errors import ProbestoreError, ReadError, summarise_error
from probestore.common.messages import warn
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import TRAIN_SAMPLE
from probestore.declarations.score_warnings import CautionKind
from probestore.reports.content import Block, Report, Section, assign_names
from probestore.reports.findings import heading
from probestore.reports.findings.leaderboards import CompareModels, build_leaderboards
from probestore.reports.findings.section import AnalysisFindings, all_tests, build_findings_section
from probestore.reports.glossary import explain_terms
from probestore.reports.labels import join_non_empty
from probestore.reports.methods import build_methods_section
from probestore.reports.narrowing import NarrowedRepository
from probestore.reports.task_results import AnalysisResults, read_all_results
from probestore.reports.views import ViewInputs, build_blocks
from probestore.reports.views.series_views import FEW_CHECKPOINTS_NOTE, build_series_blocks
from probestore.reports.views.size_views import build_size_blocks
from probestore.reports.warning_groups import LocatedWarning, group_warnings, list_result_warnings
from probestore.store.hashing import slug
from probestore.store.repository import Repository

_SAMPLE_NOTE = "The sample corpus is model-written and model-labelled: its scores are for trying the tool only."


def build_report(repository: NarrowedRepository, shows_text: bool, run_tests: CompareModels) -> Report:
    """Build the report of a store.

    Parameters
    ----------
    repository
        The store, narrowed to what the user asked for.
    shows_text
        Whether the report may quote the corpora's text.
    run_tests
        Runs the paired tests for the findings. It is passed in because `reports` may not import `analysis`.
    """
    analyses = read_all_results(repository, shows_text)
    analysis_findings = [_collect_findings(analysis, repository, run_tests) for analysis in analyses]
    findings_section = build_findings_section(analysis_findings, _list_notes(analyses))
    tests = all_tests(analysis_findings)
    methods_section = build_methods_section(
        repository, [(analysis.declaration, analysis.all_rows) for analysis in analyses], tests
    )
    sections = [findings_section] if findings_section else []
    sections += [_build_section(analysis) for analysis in analyses]
    sections.append(methods_section)

    data = {f"scores-{slug(analysis.declaration.name)}": analysis.all_rows for analysis in analyses}
    if len(tests):
        data["comparisons"] = tests
    widest_inputs = [analysis.all_sizes or analysis.all_checkpoints for analysis in analyses]
    sections = assign_names(explain_terms(sections))
    return Report(heading.title(widest_inputs), sections, heading.what_was_run(widest_inputs), data)


def build_report_without_store(declaration: Declaration, tables: dict[str, pd.DataFrame]) -> Report:
    """Build a report of one analysis from its tables by name, which include "scores".

    `probestore coverage --out` uses this, for its maps of the languages that models were trained on.
    """
    scores = tables["scores"]
    inputs = ViewInputs(declaration, scores, scores, scores, tables.get)
    section = _build_section(AnalysisResults(all_rows=scores, main=inputs, all_checkpoints=inputs))
    sources = Section("methods", "Sources", [f"{declaration.credit}."])
    return Report(declaration.title, assign_names([section, sources]))


def _build_section(analysis: AnalysisResults) -> Section:
    """Build an analysis's section: figures by training step, then its declared views, then figures by size of train."""
    declaration = analysis.declaration
    blocks = list(build_series_blocks(analysis.all_checkpoints))
    view_blocks, view_warnings = _build_declared_views(analysis.main)
    blocks += view_blocks
    warnings = analysis.warnings + view_warnings
    if analysis.all_sizes:
        blocks += build_size_blocks(analysis.all_sizes)
        best = analysis.all_sizes.best
        # Add the warnings of results that were trained on a sample. "" stands for the whole train split.
        warnings += list_result_warnings(best[best[TRAIN_SAMPLE.name] != ""], declaration)

    blocks = [_add_facts(block, analysis.main) for block in blocks if block.panels]
    return Section(declaration.name, declaration.title, _list_paragraphs(analysis), blocks, group_warnings(warnings))


def _build_declared_views(inputs: ViewInputs) -> tuple[list[Block], list[LocatedWarning]]:
    """Return the blocks of the views that an analysis declares, and a warning for each view that failed."""
    if not len(inputs.results):  # As when every result was trained on a sample of train.
        return [], []
    blocks = []
    warnings = []
    for view in inputs.declaration.views:
        try:
            blocks += list(build_blocks(view, inputs))  # A view that fails adds none of its blocks.
        except ReadError:  # A damaged file in the store is not the view's fault, and must be reported.
            raise
        except (ProbestoreError, LookupError) as error:
            # An analysis from another package can declare a view that does not suit its results. That must not stop
            # the whole report.
            problem = f"The view {type(view).__name__} does not suit these results ({summarise_error(error)})"
            warn(f"{inputs.declaration.title}: {problem}.")
            warnings.append(LocatedWarning(CautionKind("unsuited_view", problem, weight="serious"), problem))
    return blocks, warnings


def _list_paragraphs(analysis: AnalysisResults) -> list[str]:
    """List the paragraphs that open a section.

    The first says how to read the scores. It joins the `reading` texts of the metrics shown or, if they have none, is
    the analysis's own.
    """
    declaration = analysis.declaration
    metrics = (analysis.all_sizes or analysis.main).metrics()
    how_to_read = join_non_empty(" ", [declaration.metric(name).reading for name in metrics]) or declaration.reading
    paragraphs = [how_to_read] if how_to_read else []
    if analysis.hides_checkpoints:
        paragraphs.append(FEW_CHECKPOINTS_NOTE)
    return paragraphs


def _add_facts(block: Block, inputs: ViewInputs) -> Block:
    """Give each panel of a block the line that says what it shows."""
    facts_by_rows: dict[int, str] = {}  # By the DataFrame's id, since many panels are made from the same one.
    panels = []
    for panel in block.panels:
        rows = inputs.best if panel.source_rows is None else panel.source_rows
        if id(rows) not in facts_by_rows:
            facts_by_rows[id(rows)] = inputs.describe_rows(rows)
        panels.append(replace(panel, facts=facts_by_rows[id(rows)]))
    return replace(block, panels=panels)


def _collect_findings(analysis: AnalysisResults, repository: Repository, run_tests: CompareModels) -> AnalysisFindings:
    """Collect what an analysis brings to the findings: its tested grids of best scores, and its warnings."""
    declaration = analysis.declaration
    shown = analysis.all_checkpoints
    boards = build_leaderboards(shown.overall_best, declaration, repository, run_tests)
    warnings = analysis.warnings if declaration.warnings_in == "findings" else []
    return AnalysisFindings(shown, boards, warnings)


def _list_notes(analyses: Sequence[AnalysisResults]) -> list[str]:
    """List the notes that the findings must carry about the whole report."""
    notes = []
    tables = [analysis.all_rows for analysis in analyses]
    if any("corpus" in rows and (rows["corpus"] == "sample").any() for rows in tables):
        notes.append(_SAMPLE_NOTE)
    return notes
