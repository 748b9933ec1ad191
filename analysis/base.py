"""The type that every analysis has, whether built in or a user's own."""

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
from probestore.analysis.engine.fingerprints import code_identity, described
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context
from probestore.analysis.inputs.layer import StoredLayer
from probestore.common.errors import ProbestoreError, listing
from probestore.core.settings.registry import AnalysisBase, Needs
from probestore.core.tasks.metrics import Estimate, exact
from probestore.core.tasks.probing_tasks import Task
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Declaration, Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER, MODEL, POOLING, Dimension
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.declarations.views import LayerCurves, Summary, View
from probestore.store.hashing import digest_frame
from probestore.store.records import DIMENSIONS, OWN_SETTINGS, SCORES, Notes, Part, Result, Slot, StoredResult
from probestore.store.repository import Repository


class Analysis(AnalysisBase):
    """One kind of result: its settings, what it needs, how it is computed, and how it is shown.

    Make a frozen dataclass of it, whose fields are the settings and whose docstring tells readers of the report how
    to read it. Then write `measure`, or `plan` for work that is not one layer at a time. docs/own-analysis.md has an
    example.

    Attributes
    ----------
    name, title
        What `--task` and `results` call it, and its heading.
    version
        Raise it when scores change. `analyse` then redoes older cells, which until then are marked.
    fit_version
        Raise it too when what is stored in `fits` changes. Until then those cells are reused.
    needs
        What `extract` must store for it.
    dimensions, metrics, cautions
        What tells its results apart, the scores that they hold, and the kinds of warning beside them.
    best
        How its best layer is chosen.
    views, finding
        Its section of the report, and its grid among the findings, if any.
    spans_languages
        Whether a result can need several languages' vectors, which `run --discard-vectors` then keeps together.
        By default, whether it has its own `plan`.
    methods_text, credit
        Its sentence in the report's methods, and any data that it brings of its own.
    """

    version: ClassVar[int] = 1
    fit_version: ClassVar[int] = 1
    dimensions: ClassVar[tuple[Dimension, ...]] = (CORPUS, MODEL, LANGUAGE, POOLING, LAYER)
    cautions: ClassVar[tuple[CautionKind, ...]] = ()
    views: ClassVar[tuple[View, ...]] = (LayerCurves(), Summary())
    methods_text: ClassVar[str] = ""
    credit: ClassVar[str] = ""

    # Few analyses change these.
    command: ClassVar[str] = "analyse"  # The one that runs it.
    position: ClassVar[int] = 80  # Sections stand in this order.
    fit_part: ClassVar[str] = "predictions"  # The folder of `fits`.
    warnings_in: ClassVar[Literal["findings", "section", "tables"]] = "findings"
    languages_share_sentences: ClassVar[bool] = False  # Then their errors do not average out.
    from_figures: ClassVar[bool] = False  # Whether its results are what extraction recorded, rather than cells.
    recognised_by: ClassVar[str] = ""  # A note that marks its cells under any task's name.
    main_rows: ClassVar[str] = ""  # A column that is true in the rows that `--best` and the curves keep.
    spans_models: ClassVar[bool] = False  # Whether it reads the pairs of models that `model_pairs.py` gives.

    # These are properties so that they can follow from settings. A plain attribute overrides each.

    @property
    def name(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", type(self).__name__).lower()

    @property
    def title(self) -> str:
        return self.name.replace("-", " ").capitalize()

    @property
    def reading(self) -> str:
        written = type(self).__doc__ or ""
        # A dataclass with no docstring is given its signature as one.
        if written.startswith(f"{type(self).__name__}("):
            return ""
        return " ".join(inspect.cleandoc(written).partition("\n\n")[0].split())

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
        """A metric among its cells' `dev` notes that chooses the layer in place of `best`, for all its results."""
        return ""

    @property
    def finding(self) -> Finding | None:
        return Finding(f"{{score}} at {self.best.wording}.")

    @property
    def spans_languages(self) -> bool:
        return type(self).plan is not Analysis.plan

    # What an analysis does. Most write only `measure`, or only `plan`.

    def measure(self, layer: StoredLayer, split: str) -> Mapping[str, Estimate | float]:
        """Score one split at one layer of one model, corpus, language and pooling.

        It runs on a worker, for dev and for test, and for train where there is neither or `best` looks at it.

        Returns
        -------
        dict
            By metric, an `Estimate`, or a number that has no interval.
        """
        raise ProbestoreError(f"The analysis {self.name} has nothing to do. Give it a `measure` or a `plan` method.")

    def check(self, layer: StoredLayer, split: str) -> Iterable[ScoreWarning]:
        """Warnings to stand beside what `measure` gives, of the kinds in `cautions`."""
        return ()

    def plan(self, selection: Selection) -> Iterable[Work]:
        """All the work that the selection calls for. The engine leaves out what the store holds."""
        for layer in selection.stored_layers(self.name, self.needs):
            yield Work((self.cell_for(layer),), partial(self._measure_cell, layer), memory=layer.memory)

    def runs_by_default(self, selection: Selection) -> bool:
        """Whether `analyse` runs it when no task is named."""
        return False

    def for_selection(self, selection: Selection) -> Self:
        """Itself, with whatever of its declaration follows from what is stored."""
        return self

    def resolved(self, languages: Iterable[tuple[Slot, Sequence[str]]]) -> Self:
        """Return itself with the settings that the store's content chose, for the record of its study.

        `languages` has the slot of each of one corpus's scores, with the languages that it read.
        """
        return self

    def refresh(self, repository: Repository) -> list[Work]:
        """Light work that brings its stored scores up to date from the store alone. It ends every `analyse`."""
        return []

    def describe(self, entry: StoredResult) -> Iterable[str]:
        """Sentences for the report's methods, from what a cell of scores recorded."""
        return ()

    @classmethod
    def offered(cls, tasks: Sequence[Task]) -> list[Self]:
        """The analyses that a built-in class gives, if these are the probing tasks."""
        return [cls()]

    # What `plan` builds with.

    @property
    def scores(self) -> Part:
        return Part(self.name, SCORES, self.version)

    @property
    def fits(self) -> Part:
        """For what is costly and is scored afterwards. Unlike `cell`, its cells hold only the settings given them."""
        return Part(self.name, self.fit_part, self.fit_version)

    @property
    def place(self) -> dict[str, str | int | float]:
        """The columns that tell its results from those of other settings, with their values."""
        settings = _fields_of(self)
        return {own.name: _as_column(settings[own.name]) for own in self.dimensions if own.name in settings}

    def cell(self, slot: Slot, inputs: Sequence[str], *further: Any, fit: bool = False) -> Result:
        """A cell of scores, or with `fit` one of `fits`. Its address holds the version, every setting and `further`."""
        names = sorted(dimension.name for dimension in self.dimensions)
        settings = _fields_of(self)
        recorded = {OWN_SETTINGS: described(settings), "further": described(further)}
        # The analysis's version covers its best-layer rule, even where that is a field.
        given = [setting for setting in settings.values() if not isinstance(setting, Best)]
        # These go unsaid where there is no code of the user's, so that other addresses stay as they are stored.
        if code := code_identity(given):
            recorded[OWN_SETTINGS]["code in settings"] = code
        if code := code_identity(further):
            recorded["further"].append(code)
        if fit:
            return self.fits.cell(slot.at(**self.place), inputs, recorded)
        if undeclared := [name for name in slot.values if name not in names]:
            raise ProbestoreError(f"The dimensions of {self.name} do not include {listing(undeclared)}. Add them.")
        recorded |= {DIMENSIONS: names, "best": described(self.best)}
        return self.scores.cell(slot.at(**self.place), inputs, recorded)

    def cell_for(self, layer: StoredLayer, *others: StoredLayer, fit: bool = False) -> Result:
        """The cell of `layer`, for work that reads the `others` too."""
        inputs = dict.fromkeys(name for read in (layer, *others) for name in read.inputs)
        # Scores say whether the model was trained on the language. Fits do not.
        training = None if fit else context.training_identity(layer.group)
        return self.cell(layer.slot, list(inputs), training, [other.slot.values for other in others], fit=fit)

    def rows(self, layer: StoredLayer, split: str, scores: Mapping[str, Estimate | float]) -> pd.DataFrame:
        """One split's scores as a table, with the warnings about its input and those of `check`."""
        checks.check_scores(self.name, scores, self.metrics)
        group = layer.group_of(split)
        own = checks.checked_cautions(self.name, self.check(layer, split))
        of_layer = context.layer_cautions(layer.root, group, layer.number)
        warning = score_warnings.encode([*context.input_cautions(layer.root, group), *of_layer, *own])
        shared = {"split": split, "warning": warning, "depth": group.depth - 1, **context.training_facts(group)}
        rows = []
        for metric, score in scores.items():
            if not isinstance(score, Estimate):
                score = exact(float(score), len(layer.items(split)))
            rows.append(score.row(metric, **shared))
        return pd.DataFrame(rows)

    def output(self, cell: Result, scores: pd.DataFrame, notes: Notes | None = None, **tables: pd.DataFrame) -> Output:
        """A cell's `scores` and further `tables`, ranked by the best-layer rule."""
        if not isinstance(scores, pd.DataFrame):
            raise ProbestoreError(f"`output` of {self.name} takes a DataFrame of scores, such as `self.rows` gives.")
        checks.check_metric_names(self.name, scores.get("metric", ()))
        splits = list(scores["split"].unique()) if "split" in scores else [""]
        split = "test" if "test" in splits else splits[0]
        rank = self.best.rank(scores, cell.slot)
        # A layer with no score comes last. JSON has no infinity.
        notes = replace(notes or Notes(), split=split, rank=-sys.float_info.max if pd.isna(rank) else rank)
        if_chosen = [*score_warnings.decode(notes.if_chosen), *self.best.if_chosen(scores, cell.slot)]
        notes = replace(notes, if_chosen=score_warnings.encode(if_chosen))
        sizes = {"seeds": notes.seeds, "train_sentences": notes.train_sentences}
        scores = scores.assign(**{column: size for column, size in sizes.items() if size})
        return Output({SCORES: scores, **tables}, notes)

    def _measure_cell(self, layer: StoredLayer, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
        splits = dict.fromkeys([*self.best.further_splits, *layer.scored_splits])
        measured = {split: self.measure(layer, split) for split in splits}
        scores = pd.concat(self.rows(layer, split, own) for split, own in measured.items())
        scored = "test" if "test" in splits else next(iter(splits))
        notes = Notes(labels=digest_frame(layer.items(scored)[["sentence", "text"]]))
        yield self.output(cells[0], scores, notes, **resamples.tables({scored: measured[scored]}))

    @property
    def declaration(self) -> Declaration:
        """All of the above that is data. It is stored with the results."""
        checks.check_declared(self, dir(Analysis))
        own = {entry.name: getattr(self, entry.name) for entry in fields(Declaration)}
        return self.best.declared(Declaration(**own))


def _as_column(setting: Any) -> str | int | float:
    return setting if isinstance(setting, str | int | float) else str(described(setting))


def _fields_of(analysis: Analysis) -> dict[str, Any]:
    if is_dataclass(analysis):
        return {entry.name: getattr(analysis, entry.name) for entry in fields(analysis)}
    return vars(analysis)
