"""The calls `extract`, `analyse`, `audit` and `coverage`.

Each call first loads the *study*, its checked settings. A `…_step` function takes a study that is loaded already, so
that `run`, in `whole_study.py`, can do several in turn. The code that runs models is imported only inside the functions
that need it, so that the others do not wait for its libraries.

The *store* is the folder of vectors and results. `document_settings` replaces `**settings`, in a call's signature and
docstring, by the keywords that the call takes, such as `models` and `tasks`.
"""

from typing import Unpack

import pandas as pd

from probestore.analysis.analyses.audit import Audit
from probestore.analysis.analyses.coverage import Coverage
from probestore.analysis.engine import analysing
from probestore.analysis.inputs.atlas import Atlas
from probestore.api.calls import StudySource, document_settings, open_for_writing, running
from probestore.api.inline import BestRows
from probestore.api.store import open_repository
from probestore.common.errors import raise_failures
from probestore.common.spellings import require_local_folder
from probestore.core.resources.known_corpora import COUNTRY_SHAPES, GLOTTOLOG
from probestore.core.settings import setting_groups
from probestore.core.settings.keyword_types import Location
from probestore.core.settings.study import Study
from probestore.store.query import Reader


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
        The unit is what gets a vector: `word` or `sentence`. A row's `state` is `stored`, `to do` or, in a dry run,
        `to check`. That marks stored vectors that are in doubt, such as those from an older version of probestore. A
        real run computes a few of them again, and keeps them all if those agree.
        In a dry run, `bytes` is missing where a size could not be looked up. A model with work to do also
        has its `device`, and estimates of its `device_bytes`, `host_bytes` and `temporary_bytes` of disk.

    Examples
    --------
    >>> from probestore import api
    >>> plan = api.extract(model="./gpt2", task="pos", language="swa", layers="0,2")
    >>> plan[["model", "split", "unit"]]
      model  split  unit
    0  gpt2  train  word
    1  gpt2    dev  word
    2  gpt2   test  word
    """
    with running("extract", study, settings, quiet, store, dry_run) as loaded_study:
        return extract_step(loaded_study, store, dry_run)


def extract_step(study: Study, store: Location, dry_run: bool = False) -> pd.DataFrame:
    """Extract, and return the plan, for a study that is loaded already."""
    from probestore.extract.jobs import extraction

    return extraction.extract(study, open_for_writing(store), dry_run)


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

    The keyword `tasks` says what to run. It takes names, such as `pos`, and `probestore.Analysis` objects. The settings
    of such an analysis are keywords too.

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

    Examples
    --------
    >>> from probestore import api
    >>> best = api.analyse(model="bert", task="pos", language="swa", probe="ridge", layers=2, workers=0)
    >>> {"accuracy", "control_accuracy", "selectivity"} <= set(best["pos"]["metric"])
    True
    """
    with running("analyse", study, settings, quiet, store) as loaded_study:
        repository = open_repository(store)
        with analysing.analyse_and_keep(repository, loaded_study, force) as best_rows:
            return BestRows.read(best_rows, Reader(repository))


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
        A row for each measurement, with its `metric` and `value`. Rows with no `model` describe the corpus.
        If some models or languages fail, the error that is raised has the other rows in its attribute `partial`.

    Examples
    --------
    >>> from probestore import api
    >>> rows = api.audit(model="./bert", task="pos", language="swa")
    >>> "fertility" in set(rows["metric"])
    True
    """
    from probestore.extract import auditing

    with running("audit", study, settings, quiet) as loaded_study:
        analysis = loaded_study.configured(Audit())
        rows, failures = auditing.audit(loaded_study, analysis.declaration, analysis.pivot)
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
        `languages`, `scores` (counts by family, branch and region), `countries`, `tree` (the leaves of a tree of
        language families) and `shapes` (the countries' outlines for the maps, as TopoJSON).

    Examples
    --------
    >>> from probestore import api
    >>> tables = api.coverage(model="./bert", trained_on="swa,xho")
    >>> len(tables["languages"])
    2
    """
    with running("coverage", study, settings, quiet, store) as loaded_study:
        tables = coverage_step(loaded_study, store)
        if out is not None:
            from probestore.reports.publishing import publish_maps

            publish_maps(Coverage().declaration, tables, require_local_folder(out))
    return tables


def coverage_step(study: Study, store: Location | None) -> dict[str, pd.DataFrame]:
    """Return the tables of coverage, for a study that is loaded already."""
    from probestore.extract.corpora.downloads import fetch
    from probestore.extract.models.model_kinds import kind_of

    # Each model with the list of languages that it was trained on.
    models = [kind_of(model).with_languages() for model in study.chosen_models()]
    atlas = Atlas.read(fetch(GLOTTOLOG), fetch(COUNTRY_SHAPES))
    return Coverage().tabulate(atlas, models, None if store is None else open_for_writing(store))
