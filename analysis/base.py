"""`Analysis`: the base class of every analysis, whether built in or a user's own.

An analysis plans results, computes them, and declares how they are shown. The engine in `engine/` does the rest: it
skips the results that are stored, runs the others on workers, and writes them to the store.

- The *store* is the folder of vectors and results.
- A *result* is a folder of tables there. Its *address* is its path, a hash of all that determines it. A `Result` object
  names one and gives its address, whether or not it is computed yet. It holds no tables.
- A *fingerprint* is a hash that identifies some stored vectors or labels.
- *Fits* are results that hold a costly step's output, such as a probe's predictions, and not the fitted probe.
- A *study* is a run's settings.
"""

import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import pandas as pd

from probestore.analysis import checks, resamples
from probestore.analysis.best import Best, LastLayer
from probestore.analysis.engine.fingerprints import as_plain_data, code_identity
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import score_context
from probestore.analysis.inputs.layer import StoredLayer
from probestore.common.errors import ProbestoreError, join_names
from probestore.core.settings.registry import AnalysisBase, Needs
from probestore.core.tasks.estimates import Estimate, exact
from probestore.core.tasks.probing_tasks import Task
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration, Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER, MODEL, POOLING, Dimension
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.declarations.views import LayerCurves, Summary, View
from probestore.store.hashing import digest_frame
from probestore.store.records import ANALYSIS_SETTINGS, DIMENSIONS, SCORES, Notes, Part, Result, Slot, StoredResult
from probestore.store.repository import Repository


class Analysis(AnalysisBase):
    """One kind of result: its settings, what it needs, how it is computed, and how it is shown.

    Subclass it as a frozen dataclass. Its fields are the settings, and the first paragraph of its docstring tells
    readers of the report how to read the results. Then write `measure`, or `plan` for work that is not one layer at a
    time. docs/own-analysis.md has a longer example.

    In the names of members, a *cell* is one result: the tables that are stored under one key, or `Slot`, such as one
    model's layer in one language. A *caution* is a warning.

    Attributes
    ----------
    name, title
        What `--task` and `results` call the analysis, and its heading. Both follow from the class's name by default.
    version
        The version of the analysis's code. Increase it when a change alters the scores. `analyse` then computes the
        older results again, and until it has, they carry a warning.
    fit_version
        Increase this too when a change alters what is stored in `fits`. Otherwise the stored fits are reused.
    needs
        What `extract` must store for it.
    dimensions
        The columns that tell its results apart. A setting becomes one if a `Dimension` has its name.
    metrics, cautions
        The scores that its results hold, and the kinds of warning that can stand beside them.
    best
        The rule that chooses its best layer.
    views, finding
        The blocks of its section of the report, and its table among the report's findings, or None.
    spans_languages
        Whether a result can need several languages' vectors, which `run --discard-vectors` then keeps together.
        By default this is true if the class has its own `plan`.
    methods_text, credit
        Its sentence in the report's methods, and the credit for any data that it brings of its own.

    Examples
    --------
    `ratio(lengths, 1)` gives each sentence a denominator of 1, so it is the mean length, with a bootstrap interval.

    >>> from dataclasses import dataclass
    >>> import numpy as np
    >>> from probestore import api
    >>> from probestore.analysis import Analysis, BestOnDev, ratio
    >>> @dataclass(frozen=True)
    ... class VectorLength(Analysis):
    ...     '''The mean length of the sentences' vectors.'''
    ...     order: int = 2
    ...     best = BestOnDev("length")
    ...     def measure(self, layer, split):
    ...         lengths = np.linalg.norm(layer.vectors(split), self.order, axis=1)
    ...         return {"length": ratio(lengths, 1)}
    >>> tables = api.analyse(task=VectorLength(), model="bert", language="eng", layers=[1], workers=0, quiet=True)
    >>> set(api.results("vector-length", best=True)["metric"])
    {'length'}
    """

    version: ClassVar[int] = 1
    fit_version: ClassVar[int] = 1
    dimensions: ClassVar[tuple[Dimension, ...]] = (CORPUS, MODEL, LANGUAGE, POOLING, LAYER)
    cautions: ClassVar[tuple[CautionKind, ...]] = ()
    views: ClassVar[tuple[View, ...]] = (LayerCurves(), Summary())
    methods_text: ClassVar[str] = ""
    credit: ClassVar[str] = ""

    # Few analyses change the following.

    # The command that runs the analysis.
    command: ClassVar[str] = "analyse"
    # The report's sections are sorted by this, lowest first. The built-in analyses have 10 to 100.
    position: ClassVar[int] = 80
    # The name of the folder that holds `fits`.
    fit_part: ClassVar[str] = "predictions"
    # Where the report lists the analysis's warnings.
    warnings_in: ClassVar[Literal["findings", "section", "tables"]] = "findings"
    # Whether its languages are scored on the same sentences, so that their errors do not average out.
    languages_share_sentences: ClassVar[bool] = False
    # Whether its scores are statistics that extraction recorded, rather than stored results. "Figures" here means
    # numbers, such as counts of tokens, and not plots.
    from_figures: ClassVar[bool] = False
    # The name of a note (a fact kept beside a result's tables) that only this analysis's results have. Probing sets
    # it, so that the results of a user's own task, such as `sentiment`, are known to be probing results.
    recognised_by: ClassVar[str] = ""
    # The name of a column that is true in the rows that `--best` and the curves keep. Similarity, for example, keeps
    # only the rows that compare corresponding layers.
    main_rows: ClassVar[str] = ""
    # Whether it reads pairs of models, such as a model and its base, as `model_pairs.py` gives them.
    spans_models: ClassVar[bool] = False

    # These are properties so that they can follow from the settings. A plain class attribute can override each.

    @property
    def name(self) -> str:
        """By default the class's name with hyphens, so `VectorLength` gives `vector-length`."""
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", type(self).__name__).lower()

    @property
    def title(self) -> str:
        return self.name.replace("-", " ").capitalize()

    @property
    def reading(self) -> str:
        """The report's paragraph on how to read the results. By default, the first of the class's docstring."""
        docstring = type(self).__doc__ or ""
        # A dataclass with no docstring is given its signature as one.
        if docstring.startswith(f"{type(self).__name__}("):
            return ""
        first_paragraph, _, _ = inspect.cleandoc(docstring).partition("\n\n")
        return " ".join(first_paragraph.split())

    @property
    def needs(self) -> Needs:
        return Needs("sentence")

    @property
    def metrics(self) -> tuple[Metric, ...]:
        return ()

    @property
    def best(self) -> Best:
        return LastLayer()

    @property
    def chosen_by(self) -> str:
        """The name of a metric, such as `selectivity`, that chooses the layer in place of `best`, or "" for none.

        It also applies to results that are already stored, if their dev scores (`notes.dev`) include that metric.
        """
        return ""

    @property
    def layer_rule(self) -> str:
        return self.best.wording

    @property
    def finding(self) -> Finding | None:
        return Finding(f"{{score}} at {self.best.wording}.")

    @property
    def spans_languages(self) -> bool:
        return type(self).plan is not Analysis.plan

    @property
    def declaration(self) -> Declaration:
        """The attributes above as plain data. It is stored with the results, so they can be shown without the class."""
        checks.check_declared(self, dir(Analysis))
        attributes = {entry.name: getattr(self, entry.name) for entry in fields(Declaration)}
        # The best-layer rule may amend it. `BestOnDev(lowest=True)`, for example, marks its metric as lower-is-better.
        return self.best.declared(Declaration(**attributes))

    # Methods to override. Most analyses write only `measure`, or only `plan`.

    def measure(self, layer: StoredLayer, split: str) -> Mapping[str, Estimate | float]:
        """Score one split at one layer of one model, corpus, language and pooling. This runs on a worker.

        Parameters
        ----------
        layer
            Gives the hidden states, and their text and labels.
        split
            It is called for `dev` and for `test`. It is called for `train` if there is neither, or if `best` needs it.

        Returns
        -------
        dict
            By metric, an `Estimate`, or a plain number, which gets no interval.
        """
        raise ProbestoreError(f"The analysis {self.name} has nothing to do. Give it a `measure` or a `plan` method.")

    def check(self, layer: StoredLayer, split: str) -> Iterable[ScoreWarning]:
        """Yield the warnings to show beside what `measure` gives. Each must be of a kind that `cautions` declares."""
        return ()

    def plan(self, selection: Selection) -> Iterable[Work]:
        """Yield all the work that the selection calls for. The engine leaves out what is already stored.

        By default there is one result for each selected layer, which `measure` computes.
        """
        for layer in selection.stored_layers(self.name, self.needs):
            yield Work((self.cell_for(layer),), partial(self._measure_layer, layer), memory=layer.memory)

    def runs_by_default(self, selection: Selection) -> bool:
        """Return whether `analyse` runs the analysis when no task is named."""
        return False

    def for_selection(self, selection: Selection) -> Self:
        """Return the analysis to plan with. Override this if its declaration depends on what is stored.

        Probing does so for a task whose stored labels decide the metric, such as R² for numbers.
        """
        return self

    def resolved(self, languages: Iterable[tuple[Slot, Sequence[str]]]) -> Self:
        """Return the analysis as the study's record should describe it, so that the run can be repeated.

        Override this to fill in settings that depended on what was stored, such as which languages were clustered.
        `languages` has a pair for each score of one corpus: its key, and the languages whose vectors it read.
        """
        return self

    def refresh(self, repository: Repository) -> list[Work]:
        """Return light work that brings stored scores up to date from the store alone. Every `analyse` ends with it.

        For example, the scores of `probestore finetune` set a fine-tuned model beside the best stored probe for the
        same task. They are made again when another probe becomes the best.
        """
        return []

    def describe(self, entry: StoredResult) -> Iterable[str]:
        """Yield sentences for the report's methods, from what a stored result recorded."""
        return ()

    @classmethod
    def offered(cls, tasks: Sequence[Task]) -> list[Self]:
        """Return the analyses that a built-in class provides, given the study's probing tasks. By default, just one."""
        return [cls()]

    # Helpers for `plan` to name results with.

    @property
    def scores(self) -> Part:
        """The part of the store that holds the analysis's scores."""
        return Part(self.name, SCORES, self.version)

    @property
    def fits(self) -> Part:
        """The part of the store for costly steps that are scored afterwards, such as a trained probe's predictions.

        Name a result in it with `cell(…, fit=True)`, whose address depends on every setting. If some settings do not
        affect the costly step, call `fits.cell(slot, inputs, settings)` with only those that do. A change in the others
        then reuses the stored fit.
        """
        return Part(self.name, self.fit_part, self.fit_version)

    @property
    def place(self) -> dict[str, str | int | float]:
        """The settings that are also dimensions, by name. They are added to the key of every result."""
        settings = _settings_of(self)
        names = [dimension.name for dimension in self.dimensions if dimension.name in settings]
        return {name: _as_column_value(settings[name]) for name in names}

    def cell(self, slot: Slot, inputs: Sequence[str], *further: Any, fit: bool = False) -> Result:
        """Return a `Result`, which names a cell. Its address depends on the version, every setting and the arguments.

        Parameters
        ----------
        slot
            The result's key: what it is about, such as a model, a language and a layer.
        inputs
            The fingerprints of the hidden states and labels that it reads, and the addresses of other results.
        *further
            Any other values that it depends on, such as the keys of other layers that it reads.
        fit
            Whether the result belongs in `fits`, and not among the scores.
        """
        recorded = _recorded_settings(self, further)
        if fit:
            return self.fits.cell(slot.at(**self.place), inputs, recorded)

        dimensions = sorted(dimension.name for dimension in self.dimensions)
        undeclared = [name for name in slot.values if name not in dimensions]
        if undeclared:
            raise ProbestoreError(f"The dimensions of {self.name} do not include {join_names(undeclared)}. Add them.")
        recorded |= {DIMENSIONS: dimensions, "best": as_plain_data(self.best)}
        return self.scores.cell(slot.at(**self.place), inputs, recorded)

    def cell_for(self, layer: StoredLayer, *others: StoredLayer, fit: bool = False) -> Result:
        """Return the `Result` that names a cell about one layer.

        Parameters
        ----------
        layer
            The layer that gives the result its key.
        *others
            Any other layers that the work reads.
        fit
            Whether the result belongs in `fits`, and not among the scores.
        """
        inputs = layer.inputs
        for other in others:
            inputs += other.inputs
        # Scores have a column that says whether the model was trained on the language. Fits do not.
        # `layer.group` is the record of the layer's stored vectors, which also describes the model.
        training = None if fit else score_context.training_identity(layer.group)
        other_keys = [other.slot.values for other in others]
        return self.cell(layer.slot, list(dict.fromkeys(inputs)), training, other_keys, fit=fit)

    # Helpers for the work that `plan` yields.

    def rows(self, layer: StoredLayer, split: str, scores: Mapping[str, Estimate | float]) -> pd.DataFrame:
        """Return one split's scores as a table for `output`, with the warnings about the input and those of `check`.

        Parameters
        ----------
        layer, split
            What was scored.
        scores
            By metric, an `Estimate` or a plain number, as `measure` returns them.
        """
        checks.check_scores(self.name, scores, self.metrics)
        group = layer.group_of(split)  # The record of the split's stored vectors.
        analysis_warnings = checks.as_warnings(self.name, self.check(layer, split))
        layer_warnings = score_context.layer_warnings(layer.root, group, layer.number)
        input_warnings = score_context.input_warnings(layer.root, group)
        # A group's `depth` counts the layers, with the embedding layer. The column has the last one's number, from 0.
        shared_columns = {
            "split": split,
            "warning": score_warnings.encode([*input_warnings, *layer_warnings, *analysis_warnings]),
            "depth": group.depth - 1,
            **score_context.training_facts(group),
        }
        rows = []
        for metric, score in scores.items():
            if not isinstance(score, Estimate):
                score = exact(float(score), len(layer.items(split)))  # An estimate with no interval.
            rows.append(score.row(metric, **shared_columns))
        return pd.DataFrame(rows)

    def output(self, cell: Result, scores: pd.DataFrame, notes: Notes | None = None, **tables: pd.DataFrame) -> Output:
        """Return the contents of a result of scores, ranked by the rule `best`.

        Parameters
        ----------
        cell
            The `Result` to fill, as the methods `cell` and `cell_for` give it.
        scores
            Its table of scores, such as `rows` gives.
        notes
            Small facts to store with it, such as the number of seeds.
        **tables
            Any other tables to store with it.
        """
        if not isinstance(scores, pd.DataFrame):
            raise ProbestoreError(f"`output` of {self.name} takes a DataFrame of scores, such as `self.rows` gives.")
        checks.check_metric_names(self.name, scores.get("metric", ()))
        splits = list(scores["split"].unique()) if "split" in scores else [""]

        rank = self.best.rank(scores, cell.slot)
        if pd.isna(rank):  # A layer with no score comes last. JSON has no infinity.
            rank = -sys.float_info.max
        # `if_chosen` holds the warnings to show only if this layer turns out to be the best.
        notes = notes or Notes()
        if_chosen = [*score_warnings.decode(notes.if_chosen), *self.best.if_chosen(scores, cell.slot)]
        notes = replace(notes, split=_reported_split(splits), rank=rank, if_chosen=score_warnings.encode(if_chosen))

        sizes = {"seeds": notes.seeds, "train_sentences": notes.train_sentences}
        scores = scores.assign(**{column: size for column, size in sizes.items() if size})
        return Output({SCORES: scores, **tables}, notes)

    def _measure_layer(self, layer: StoredLayer, root: Path, results: Sequence[Result]) -> Iterator[Output]:
        """Compute the one result of the default plan's work, by calling `measure` on each split."""
        splits = list(dict.fromkeys([*self.best.further_splits, *layer.scored_splits]))
        scores_by_split = {split: self.measure(layer, split) for split in splits}
        table = pd.concat(self.rows(layer, split, scores) for split, scores in scores_by_split.items())

        # `probestore compare` tests two results from their scores in each bootstrap resample, so those are stored too.
        # It pairs only results whose note `labels` is equal. There may be no labels here, so that note hashes the text.
        split = _reported_split(splits)
        notes = Notes(labels=digest_frame(layer.items(split)[["sentence", "text"]]))
        yield self.output(results[0], table, notes, **resamples.as_tables({split: scores_by_split[split]}))


def _reported_split(splits: Sequence[str]) -> str:
    """Return the split whose scores `--best` and the report show: test if it was scored, and else the first."""
    return "test" if "test" in splits else splits[0]


def _recorded_settings(analysis: Analysis, further: tuple[Any, ...]) -> dict[str, Any]:
    """Return an analysis's settings, and the `further` values, as the plain data that a result's address hashes."""
    settings = _settings_of(analysis)
    recorded = {ANALYSIS_SETTINGS: as_plain_data(settings), "further": as_plain_data(further)}
    # The analysis's version covers the code of its best-layer rule, even if that rule is one of the settings.
    code_in_settings = code_identity([value for value in settings.values() if not isinstance(value, Best)])
    code_in_further = code_identity(further)
    # These are added only if a setting or a further value holds the user's own class or function. Adding them always
    # would change every address, and so hide the results that are already stored.
    if code_in_settings:
        recorded[ANALYSIS_SETTINGS]["code in settings"] = code_in_settings
    if code_in_further:
        recorded["further"].append(code_in_further)
    return recorded


def _settings_of(analysis: Analysis) -> dict[str, Any]:
    """Return the values of a dataclass's fields, or else of the instance's attributes, by name."""
    if is_dataclass(analysis):
        return {entry.name: getattr(analysis, entry.name) for entry in fields(analysis)}
    return vars(analysis)


def _as_column_value(setting: Any) -> str | int | float:
    return setting if isinstance(setting, str | int | float) else str(as_plain_data(setting))
