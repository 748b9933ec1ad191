"""The call that takes a study through each step that it declares, and then writes the report.

A *study* is the checked settings: models, corpora, tasks and so on. The *store* is the folder of vectors and results.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack, overload

import pandas as pd

from probestore.analysis.engine import analysing
from probestore.api.calls import StudySource, document_settings, keep_labels, open_for_writing, running
from probestore.api.model_commands import erase_step, finetune_step, generate_step, likelihood_step, steer_step
from probestore.api.reading import report
from probestore.api.running import coverage_step, extract_step
from probestore.api.store import open_repository
from probestore.common.errors import ProbestoreError
from probestore.common.messages import say
from probestore.common.spellings import require_local_folder
from probestore.core.settings import setting_groups
from probestore.core.settings.keyword_types import Location
from probestore.core.settings.study import Study
from probestore.core.settings.study_loading import load_study
from probestore.reports.folder import require_study_outside_report, require_unedited_page
from probestore.store.repository import require_folder_to_write

if TYPE_CHECKING:
    from probestore.api.discarding import InParts

_Step = Callable[[Study, Location], object]  # Runs one command on a loaded study and a store.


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
        Go through the study a part at a time, such as one model on one language, and delete each part's vectors once
        its results are stored.
    dry_run
        Only make the plan of extraction, and write nothing. A study of likelihood alone gets that command's plan.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    pathlib.Path or pandas.DataFrame
        The report's page or, in a dry run, the plan that `extract` gives. With `discard_vectors` each row of that has
        the number of its `part`, and the largest part's `bytes` are the most that vectors take at once.

    Examples
    --------
    >>> from probestore import api
    >>> api.run(model="./bert", task="pos", language="swa", layers=2, probe="ridge", workers=0, store="new").as_posix()
    'reports/out/index.html'
    """

    def study_for(command: str) -> Study:
        return load_study(study, settings, command, require_folder_to_write(store))

    with running("run", study, settings, quiet, store, dry_run) as loaded_study:
        commands = _commands_for(loaded_study)
        if dry_run and "steer" in commands:
            say("The plan leaves out steering, which extracts each language's train and then generates text.")
        if dry_run and "likelihood" in commands:
            work = likelihood_step(study_for("likelihood"), store, dry_run)
            if "extract" not in commands:
                return work
            say(f"Likelihood also needs {work['passes'].sum():,} passes, of {work['tokens'].sum():,} tokens in all.")
        if dry_run and discard_vectors:
            return _divide_into_parts(study_for, store).plan()
        if dry_run:
            return extract_step(study_for("extract"), store, dry_run)
        # Refuse a folder that the report must not overwrite now, rather than after hours of work.
        require_unedited_page(require_local_folder(out))
        require_study_outside_report(study or "study.toml", require_local_folder(out))
        steps = _list_steps(study_for, force, discard_vectors)
        needed_steps = {command: step for command, step in steps.items() if command in commands}
        failures = _run_steps(needed_steps, study_for, store)
        keep_labels(loaded_study, store)  # The names that the report shows for the models.
        try:
            page = report(store=store, out=out)
        except ProbestoreError as error:
            raise ProbestoreError("\n".join(failures) or str(error)) from None
    if failures:
        raise ProbestoreError("\n".join([*failures, f"The rest is in {page}."]))
    return page


def _list_steps(study_for: Callable[[str], Study], force: bool, discard_vectors: bool) -> dict[str, _Step]:
    """Return each command's step, in the order that they run. `study_for` loads the study for a command."""
    from probestore.api.overlapping import OverlappingExtraction

    overlapping = OverlappingExtraction(partial(study_for, "analyse"))

    def extract(study: Study, store: Location) -> None:
        if discard_vectors:
            _divide_into_parts(study_for, store).run(force)
        elif force:  # Everything is fitted again once extraction ends, so a head start would be wasted.
            extract_step(study, store)
        else:
            overlapping.run(study, open_for_writing(store))

    def analyse(study: Study, store: Location) -> None:
        # With `discard_vectors`, each part was analysed as it was extracted. This then does what no part could alone.
        is_forced = force and not discard_vectors
        analysing.analyse(open_repository(store), study, is_forced, had_head_start=overlapping.has_computed)

    return {
        "extract": extract,
        "analyse": analyse,
        "finetune": finetune_step,
        "erase": erase_step,
        "generate": generate_step,
        "likelihood": likelihood_step,
        "steer": steer_step,
        "coverage": coverage_step,
    }


def _divide_into_parts(study_for: Callable[[str], Study], store: Location) -> "InParts":
    from probestore.api.discarding import InParts

    return InParts(study_for("extract"), study_for("analyse"), open_for_writing(store))


def _commands_for(study: Study) -> set[str]:
    """Return the commands that run the analyses that a study names. With none named, extract and analyse."""
    commands = set()
    for corpus in (study, *study.chosen_corpora()):
        commands |= {analysis.command for analysis in study.analyses(corpus)}
    if not commands or "analyse" in commands:
        commands |= {"extract", "analyse"}
    return commands


def _run_steps(steps: Mapping[str, _Step], study_for: Callable[[str], Study], store: Location) -> list[str]:
    """Run each command's step, and return the messages of those that failed."""
    failures = []
    for command, step in steps.items():
        try:
            step(study_for(command), store)
        except ProbestoreError as error:
            if command == "extract" and not _holds_vectors(store):  # Then there is nothing to go on with.
                raise
            failures.append(str(error))
    return failures


def _holds_vectors(store: Location) -> bool:
    try:
        return bool(open_repository(store).groups())
    except ProbestoreError:
        return False
