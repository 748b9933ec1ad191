"""The call that takes a study through each step that it declares, and then writes the report."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack, overload

import pandas as pd

from probestore.api.calls import StudySource, document_settings, folder, keep_labels, running, to_write
from probestore.api.reading import report
from probestore.api.running import analyse_step, coverage_step, erase_step, extract_step, finetune_step, generate_step
from probestore.api.store import open_repository
from probestore.common.errors import ProbestoreError
from probestore.core.settings import setting_groups
from probestore.core.settings.keyword_types import Location
from probestore.core.settings.study import Study
from probestore.core.settings.study_loading import load_study
from probestore.reports.folder import require_not_replaced, require_own_page

if TYPE_CHECKING:
    from probestore.api.discarding import InParts


@overload
def run(
    study: StudySource = None,
    *,
    store: Location = "features",
    out: Location = "reports/out",
    force: bool = False,
    discard_vectors: bool = False,
    dry_run: Literal[False] = False,
    quiet: bool = False,
    **settings: Unpack[setting_groups.AllKeywords],
) -> Path: ...


@overload
def run(
    study: StudySource = None,
    *,
    store: Location = "features",
    discard_vectors: bool = False,
    dry_run: Literal[True],
    quiet: bool = False,
    **settings: Unpack[setting_groups.AllKeywords],
) -> pd.DataFrame: ...


@document_settings
def run(
    study: StudySource = None,
    *,
    store: Location = "features",
    out: Location = "reports/out",
    force: bool = False,
    discard_vectors: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    **settings: Unpack[setting_groups.AllKeywords],
) -> Path | pd.DataFrame:
    """Do all that a study declares, then write the report. What fails does not stop the rest, and is raised at the end.

    Parameters
    ----------
    study, store, quiet
        As in `extract`.
    out
        The report's folder.
    force
        As in `analyse`.
    discard_vectors
        Go through the grid a part at a time, and prune each part's vectors once its results are stored.
    dry_run
        Only make the plan of extraction, and write nothing.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    pathlib.Path or pandas.DataFrame
        The report's page or, in a dry run, the plan that `extract` gives. With `discard_vectors` each row of that has
        the number of its `part`, and the largest part's `bytes` are the most that vectors take at once.
    """

    def study_for(command: str) -> Study:
        return load_study(study, settings, command, folder(store))

    def in_parts() -> "InParts":
        from probestore.api.discarding import InParts

        return InParts(study_for("extract"), study_for("analyse"), to_write(store))

    steps: dict[str, Callable[[Study, Location], object]] = {
        "extract": (lambda *_: in_parts().run(force)) if discard_vectors else extract_step,
        # After the parts, this finds what none of them could do alone.
        "analyse": partial(analyse_step, force=force and not discard_vectors),
        "finetune": finetune_step,
        "erase": erase_step,
        "generate": generate_step,
        "coverage": coverage_step,
    }
    failures: list[str] = []
    with running("run", study, settings, quiet, store, dry_run) as chosen:
        if dry_run:
            return in_parts().plan() if discard_vectors else extract_step(study_for("extract"), store, dry_run)
        require_own_page(folder(out))
        require_not_replaced(study or "study.toml", folder(out))
        commands = _commands_for(chosen)
        for command in (command for command in steps if command in commands):
            try:
                steps[command](study_for(command), store)
            except ProbestoreError as error:
                if command == "extract" and not _holds_vectors(store):
                    raise
                failures.append(str(error))
        keep_labels(chosen, store)
        try:
            page = report(store=store, out=out)
        except ProbestoreError as error:
            raise ProbestoreError("\n".join(failures) or str(error)) from None
    if failures:
        raise ProbestoreError("\n".join([*failures, f"The rest is in {page}."]))
    return page


def _commands_for(study: Study) -> set[str]:
    named = [analysis for corpus in (study, *study.chosen_corpora()) for analysis in study.analyses(corpus)]
    commands = {analysis.command for analysis in named} or {"analyse"}
    return commands | {"extract"} if "analyse" in commands else commands


def _holds_vectors(store: Location) -> bool:
    try:
        return bool(open_repository(store).groups())
    except ProbestoreError:
        return False
