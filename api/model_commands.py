"""The calls that run a model on data of their own: `finetune`, `erase`, `generate`, `likelihood` and `steer`.

Each is a public call, which loads the study (the run's checked settings), and a `…_step`, which `run` (in
`whole_study.py`) uses too. A step pairs a `ModelCommand` from `extract/`, which runs the model, with an analysis,
which scores the model's output. torch is imported only inside a step.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from probestore.analysis.analyses.erasure import Erasure
from probestore.analysis.analyses.finetune import Finetune
from probestore.analysis.analyses.generation import Generation
from probestore.analysis.analyses.likelihood import Likelihood
from probestore.analysis.analyses.minimal_pairs import MinimalPairs
from probestore.analysis.analyses.steering import Steering
from probestore.analysis.engine import analysing
from probestore.analysis.engine.analysis_plans import Plan
from probestore.analysis.methods.identification import load_identifier
from probestore.api.calls import StudySource, document_settings, open_for_writing, running
from probestore.api.reading import results
from probestore.api.store import open_repository
from probestore.common.errors import raise_failures
from probestore.common.messages import say
from probestore.common.spellings import require_local_folder
from probestore.core.settings import setting_groups
from probestore.core.settings.keyword_types import Location
from probestore.core.settings.recording import command_records
from probestore.core.settings.study import Study

if TYPE_CHECKING:
    from probestore.extract.jobs.runner import ModelCommand


@document_settings
def finetune(
    study: StudySource = None,
    *,
    store: Location = "features",
    out: Location = "checkpoints",
    quiet: bool = False,
    **settings: Unpack[setting_groups.FinetuneKeywords],
) -> pd.DataFrame:
    """Fine-tune each model on a task that labels words, in each language, and score it as the probes are.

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

    Examples
    --------
    >>> from probestore import api
    >>> scores = api.finetune(model="./bert", task="pos", language="swa", epochs=1)
    >>> set(scores["split"])
    {'test'}
    """
    with running("finetune", study, settings, quiet, store) as loaded_study:
        return finetune_step(loaded_study, store, out)


def finetune_step(study: Study, store: Location, out: Location = "checkpoints") -> pd.DataFrame:
    """Fine-tune, and return the test scores, for a study that is loaded already."""
    from probestore.extract.finetuning import finetune_command

    analysis = study.configured(Finetune())
    with _run_and_score(
        finetune_command.Finetune(study, open_for_writing(store), analysis, require_local_folder(out)), [analysis]
    ):
        return results(analysis.name, store=store, best=True)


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

    Examples
    --------
    >>> from probestore import api
    >>> scores = api.erase(model="./gpt2", task="pos", language="swa", layers=1, seeds=1)
    >>> scores["layer"].unique().tolist()
    [1]
    """
    with running("erase", study, settings, quiet, store) as loaded_study:
        return erase_step(loaded_study, store)


def erase_step(study: Study, store: Location) -> pd.DataFrame:
    """Erase, and return the test scores, for a study that is loaded already."""
    from probestore.extract.erasure.erase_command import Erase

    analysis = study.configured(Erasure())
    with _run_and_score(Erase(study, open_for_writing(store), analysis), [analysis]) as plans:
        rows = analysing.planned_rows(open_repository(store), plans, best=False)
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

    Examples
    --------
    >>> from probestore import api
    >>> scores = api.generate(model="./gpt2", language="eng", samples=1, max_new_tokens=4)
    >>> set(scores["model"])
    {'gpt2'}
    """
    with running("generate", study, settings, quiet, store) as loaded_study:
        return generate_step(loaded_study, store)


def generate_step(study: Study, store: Location) -> pd.DataFrame:
    """Generate, and return the scores, for a study that is loaded already."""
    from probestore.extract.corpora.prompts import read_prompts
    from probestore.extract.generation import generate_command

    analysis = study.configured(Generation())
    prompts = read_prompts(analysis.prompts, study)
    # Fail before generating if the language identifier does not know a prompt's language.
    load_identifier(analysis.identifier).require(prompts["language"].unique())
    with _run_and_score(generate_command.Generate(study, open_for_writing(store), analysis, prompts), [analysis]):
        return results(analysis.name, store=store)


@document_settings
def likelihood(
    study: StudySource = None,
    *,
    store: Location = "features",
    dry_run: bool = False,
    quiet: bool = False,
    **settings: Unpack[setting_groups.LikelihoodKeywords],
) -> pd.DataFrame:
    """Measure how well each model predicts a text, or how often it prefers the good sentence of a minimal pair.

    Parameters
    ----------
    study, store, quiet
        As in `extract`.
    dry_run
        Only count the work. No weights are loaded, and nothing is written.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    pandas.DataFrame
        The scores of these models on these texts, whose `task` is `likelihood` or `minimal-pairs`. A dry run gives a
        row for each model and text, with the `passes` through the model that remain, and the `tokens` in those.

    Examples
    --------
    >>> from probestore import api
    >>> scores = api.likelihood(model="./gpt2", language="swa")
    >>> scores.loc[scores["language"] == "swa", "metric"].tolist()
    ['bits_per_byte', 'ngram_bits_per_byte', 'bits_per_sentence', 'information_parity', 'token_ratio']
    """
    with running("likelihood", study, settings, quiet, store, dry_run) as loaded_study:
        return likelihood_step(loaded_study, store, dry_run)


def likelihood_step(study: Study, store: Location, dry_run: bool = False) -> pd.DataFrame:
    """Score the texts, and return the scores or a dry run's plan, for a study that is loaded already."""
    from probestore.extract.jobs import runner
    from probestore.extract.likelihood import likelihood_command

    of_texts = study.configured(Likelihood())
    analyses = {analysis.name: analysis for analysis in (of_texts, MinimalPairs())}
    command = likelihood_command.Likelihood(study, open_for_writing(store), analyses, of_texts.pivot)
    if dry_run:
        work = [row for steps in runner.plan_steps(command) for row in command.describe_work(steps)]
        raise_failures(command.failures, "These cannot be scored:", partial=pd.DataFrame(work))
        return pd.DataFrame(work)
    with _run_and_score(command, list(analyses.values()), command.texts, command.facts) as plans:
        repository = open_repository(store)
        tables = [analysing.planned_rows(repository, [plan], best=False) for plan in plans if plan.work]
    return pd.concat(tables, ignore_index=True)


@document_settings
def steer(
    study: StudySource = None,
    *,
    store: Location = "features",
    quiet: bool = False,
    **settings: Unpack[setting_groups.SteerKeywords],
) -> pd.DataFrame:
    """Push each causal model from one language into another as it writes, and measure the language that comes out.

    Parameters
    ----------
    study, store, quiet
        As in `extract`.
    **settings
        Those of docs/studies.md that apply to this call. They override the study's.

    Returns
    -------
    pandas.DataFrame
        The test scores of `steering`, at the layer and strength that were best on dev. `results` has all of them.

    Examples
    --------
    >>> from probestore import api
    >>> scores = api.steer(model="./gpt2", language="eng", to="fra", layers=1, strength=1, max_new_tokens=4)
    >>> scores[["source", "language", "layer", "strength", "split"]].drop_duplicates().to_numpy().tolist()
    [['eng', 'fra', 1, 1.0, 'test']]
    """
    with running("steer", study, settings, quiet, store) as loaded_study:
        return steer_step(loaded_study, store)


def steer_step(study: Study, store: Location) -> pd.DataFrame:
    """Steer, and return the chosen settings' test scores, for a study that is loaded already."""
    from probestore.extract.steering.steer_command import Steer

    analysis = study.configured(Steering())
    command = Steer(study, open_for_writing(store), analysis)
    load_identifier(analysis.identifier).require(command.languages)
    with _run_and_score(command, [analysis]) as plans:
        repository = open_repository(store)
        rows = analysing.planned_rows(repository, plans, best=True)
        with_earlier = analysis.plan_all_strengths(repository, plans[0].scores)
        if with_earlier:
            say("The store also has other strengths for these layers. `results` and the report choose among all.")
            raise_failures(analysing.run_in_process(repository, analysis, with_earlier), "These failed:")
    return rows


@contextmanager
def _run_and_score(command: "ModelCommand[Any]", analyses: Sequence[Any], *data: Any) -> Iterator[list[Plan]]:
    """Run a command's models, score what they gave, and yield each analysis's plan of scores.

    Each analysis's `plan_scores` gets the models' results that are its own, and any `data`. Any failures are raised
    before the block starts. Until it ends, no other command can delete the results.
    """
    from probestore.extract.jobs import runner

    repository = command.repository
    plans = []
    with runner.run(command) as all_results:
        for analysis in analyses:
            model_results = [result for result in all_results if result.task == analysis.name]
            work = analysis.plan_scores(repository, model_results, *data) if repository.exists() else []
            command.failures += analysing.run_in_process(repository, analysis, work)
            with repository.writing(announce=False) as writer:
                # Keep the settings in the store, so that the command can be repeated.
                writer.record_studies(command_records(command.study, analysis, model_results, repository))
            plans.append(Plan(analysis, work))
        raise_failures(command.failures, "These failed; all other results are stored:")
        yield plans
