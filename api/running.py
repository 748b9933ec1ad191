"""The calls that each run one step of a study.

Each imports its own stage, so that no command waits for another's libraries.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from probestore.analysis.analyses.audit import Audit
from probestore.analysis.analyses.coverage import Coverage
from probestore.analysis.analyses.erasure import Erasure
from probestore.analysis.analyses.finetune import Finetune
from probestore.analysis.analyses.generation import Generation
from probestore.analysis.engine import analysing
from probestore.analysis.inputs.atlas import Atlas
from probestore.analysis.methods.identification import load_identifier
from probestore.api.calls import StudySource, document_settings, folder, running, to_write
from probestore.api.inline import BestRows
from probestore.api.reading import results
from probestore.api.store import open_repository
from probestore.common.errors import raise_failures
from probestore.core.resources.known_corpora import COUNTRY_SHAPES, GLOTTOLOG
from probestore.core.settings import setting_groups
from probestore.core.settings.keyword_types import Location
from probestore.core.settings.recording import command_records
from probestore.core.settings.study import Study
from probestore.reports.probe_scores import with_probe_scores
from probestore.store.query import Reader

if TYPE_CHECKING:
    from probestore.extract.jobs.runner import ModelCommand


@document_settings
def extract(
    study: StudySource = None,
    *,
    store: Location = "features",
    dry_run: bool = False,
    quiet: bool = False,
    **settings: Unpack[setting_groups.ExtractKeywords],
) -> pd.DataFrame:
    """Run models over corpora, and store the vectors that the store lacks.

    Parameters
    ----------
    study
        A `Study`, a TOML file or a built-in study's name. By default `./study.toml`, if there is one.
    store
        The store's folder.
    dry_run
        Only make the plan, and write nothing.
    quiet
        Show only warnings and errors.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    pandas.DataFrame
        The plan: a row for each model × corpus × language × split × unit, with the `bytes` that it adds.
        Its `state` is `stored`, `to do` or, in a dry run, `to check` for vectors that a sample may show to be right.
        In a dry run, `bytes` is missing where a size could not be looked up. A model with work to do also
        has its `device`, and estimates of its `device_bytes`, `host_bytes` and `temporary_bytes` of disk.
    """
    with running("extract", study, settings, quiet, store, dry_run) as chosen:
        return extract_step(chosen, store, dry_run)


def extract_step(study: Study, store: Location, dry_run: bool = False) -> pd.DataFrame:
    from probestore.extract.jobs import extraction

    return extraction.extract(study, to_write(store), dry_run)


@document_settings
def analyse(
    study: StudySource = None,
    *,
    store: Location = "features",
    force: bool = False,
    quiet: bool = False,
    **settings: Unpack[setting_groups.AnalyseKeywords],
) -> dict[str, pd.DataFrame]:
    """Fit probes, controls, baselines and clusterings, wherever the store lacks them or has an older version.

    `tasks` takes `probestore.Analysis` objects beside names. The settings of such an analysis are keywords too.

    Parameters
    ----------
    study, store, quiet
        As in `extract`.
    force
        Fit and score again even what is stored.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    dict of pandas.DataFrame
        For each task, the best layer's rows for the models, languages and layers that were asked for. A notebook
        shows them as tables, with their warnings.
    """
    with running("analyse", study, settings, quiet, store) as chosen:
        repository = open_repository(store)
        with analysing.analysed(repository, chosen, force) as best_rows:
            best, reader = BestRows(best_rows), Reader(repository)
            best.root = reader.path
            best.shown = [with_probe_scores(reader, rows, reader.declaration(task)) for task, rows in best.items()]
    return best


def analyse_step(study: Study, store: Location, force: bool) -> dict[str, pd.DataFrame]:
    return analysing.analyse(open_repository(store), study, force)


@document_settings
def audit(
    study: StudySource = None, *, quiet: bool = False, **settings: Unpack[setting_groups.AuditKeywords]
) -> pd.DataFrame:
    """Measure how each model's tokenizer treats a corpus, and what in the corpus could mislead.

    Parameters
    ----------
    study, quiet
        As in `extract`.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    pandas.DataFrame
        In the long form of `results`. Rows with no `model` describe the corpus.
        If some models or languages fail, the error's `partial` holds the rest.
    """
    from probestore.extract import auditing

    with running("audit", study, settings, quiet) as chosen:
        rows, failures = auditing.audit(chosen, Audit().declaration)
    raise_failures(failures, "These could not be audited:", partial=rows)
    return rows


@document_settings
def coverage(
    study: StudySource = None,
    *,
    store: Location | None = None,
    out: Location | None = None,
    quiet: bool = False,
    **settings: Unpack[setting_groups.ModelGroup],
) -> dict[str, pd.DataFrame]:
    """Place each model's training languages among the world's families and countries.

    Parameters
    ----------
    study, quiet
        As in `extract`.
    store
        A store to keep the tables in, for its report.
    out
        A folder for a page with the maps and trees, and for the figures as SVG.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    dict of pandas.DataFrame
        `languages`, `scores` (counts by family, branch and region), `countries`, `tree` and `shapes`.
    """
    with running("coverage", study, settings, quiet, store) as chosen:
        tables = coverage_step(chosen, store)
        if out is not None:
            from probestore.reports.publishing import publish_maps

            publish_maps(Coverage().declaration, tables, folder(out))
    return tables


def coverage_step(study: Study, store: Location | None) -> dict[str, pd.DataFrame]:
    from probestore.extract.corpora.downloads import fetch
    from probestore.extract.models.loading.model_cards import with_card_languages

    models = []
    for model in study.chosen_models():
        models.append(model if model.is_service else with_card_languages(model))
    atlas = Atlas.read(fetch(GLOTTOLOG), fetch(COUNTRY_SHAPES))
    return Coverage().cover(atlas, models, None if store is None else to_write(store))


@document_settings
def finetune(
    study: StudySource = None,
    *,
    store: Location = "features",
    out: Location = "checkpoints",
    quiet: bool = False,
    **settings: Unpack[setting_groups.FinetuneKeywords],
) -> pd.DataFrame:
    """Fine-tune each model on each language's word task, and score it as the probes are.

    Parameters
    ----------
    study, store, quiet
        As in `extract`.
    out
        Each fine-tuned model gets a folder of its own in this one.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    pandas.DataFrame
        The test scores of every fine-tuned model in the store.
    """
    with running("finetune", study, settings, quiet, store) as chosen:
        return finetune_step(chosen, store, out)


def finetune_step(study: Study, store: Location, out: Location = "checkpoints") -> pd.DataFrame:
    from probestore.extract.finetuning import finetune_command

    analysis = study.configured(Finetune())
    with _run_and_score(finetune_command.Finetune(study, to_write(store), analysis, folder(out)), analysis):
        return results(analysis.name, store=store, best=True)


@contextmanager
def _run_and_score(command: "ModelCommand[Any]", analysis: Finetune | Erasure | Generation) -> Iterator[analysing.Plan]:
    """Run a command's models, and then its analysis on what they gave. What failed is raised before the block.

    Until the block ends, no other command deletes the results.
    """
    from probestore.extract.jobs import runner

    repository = command.repository
    with runner.run(command) as given:
        work = analysis.plan_scores(repository, given) if repository.exists() else []
        command.failures += analysing.run_light(repository, analysis, work)
        with repository.writing(announce=False) as writer:
            writer.record_studies(command_records(command.study, analysis, given, repository))
        raise_failures(command.failures, "These failed; all other results are stored:")
        yield analysing.Plan(analysis, work)


@document_settings
def erase(
    study: StudySource = None,
    *,
    store: Location = "features",
    quiet: bool = False,
    **settings: Unpack[setting_groups.EraseKeywords],
) -> pd.DataFrame:
    """Erase a word task's labels from each layer in turn, and measure what that costs the language model.

    Parameters
    ----------
    study, store, quiet
        As in `extract`.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    pandas.DataFrame
        The test scores of `erasure`, at each layer that was asked for.
    """
    with running("erase", study, settings, quiet, store) as chosen:
        return erase_step(chosen, store)


def erase_step(study: Study, store: Location) -> pd.DataFrame:
    from probestore.extract.erasure.erase_command import Erase

    analysis = study.configured(Erasure())
    with _run_and_score(Erase(study, to_write(store), analysis), analysis) as plan:
        rows = analysing.planned_rows(open_repository(store), [plan], best=False)
    return rows[rows["split"] == "test"].reset_index(drop=True)


@document_settings
def generate(
    study: StudySource = None,
    *,
    store: Location = "features",
    quiet: bool = False,
    **settings: Unpack[setting_groups.GenerateKeywords],
) -> pd.DataFrame:
    """Sample continuations of prompts, and identify the language of each.

    Parameters
    ----------
    study, store, quiet
        As in `extract`.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    pandas.DataFrame
        The scores of all generated text in the store.
    """
    with running("generate", study, settings, quiet, store) as chosen:
        return generate_step(chosen, store)


def generate_step(study: Study, store: Location) -> pd.DataFrame:
    from probestore.extract.corpora.prompts import read_prompts
    from probestore.extract.generation import generate_command

    analysis = study.configured(Generation())
    prompts = read_prompts(analysis.prompts, study)
    load_identifier(analysis.identifier).require(prompts["language"].unique())
    with _run_and_score(generate_command.Generate(study, to_write(store), analysis, prompts), analysis):
        return results(analysis.name, store=store)
