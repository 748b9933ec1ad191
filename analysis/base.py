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

from probestore.analysis.best import Best, LastLayer
from probestore.analysis.engine.fingerprints import described
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context
from probestore.analysis.inputs.layer import StoredLayer
from probestore.declarations import cautions
from probestore.declarations.cautions import Caution, CautionKind
from probestore.declarations.declaration import Declaration, Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER, MODEL, POOLING, Dimension
from probestore.declarations.views import KINDS, LayerCurves, Summary, View
from probestore.errors import ProbestoreError, listing
from probestore.metrics import Estimate, exact
from probestore.store.cells import SCORES, Cell, Part, StoredCell
from probestore.store.index import Index
from probestore.store.notes import Notes
from probestore.store.results import DESCRIPTIVE
from probestore.store.slots import Slot
from probestore.studies.registry import Needs
from probestore.studies.tasks import Task
from probestore.studies.units import POOLINGS


class Analysis:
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
    def finding(self) -> Finding | None:
        return Finding(f"{{score}} at {self.best.wording}.")

    # What an analysis does. Most write only `measure`, or only `plan`.

    def measure(self, layer: StoredLayer, split: str) -> Mapping[str, Estimate | float]:
        """Score one split at one layer of one model, corpus, language and pooling.

        It runs on a worker, for dev and for test, or for train where there is neither.

        Returns
        -------
        dict
            By metric, an `Estimate`, or a number that has no interval.
        """
        raise ProbestoreError(f"The analysis {self.name} has nothing to do. Give it a `measure` or a `plan` method.")

    def check(self, layer: StoredLayer, split: str) -> Iterable[Caution]:
        """Warnings to stand beside what `measure` gives, of the kinds in `cautions`."""
        return ()

    def plan(self, selection: Selection) -> list[Work]:
        """All the work that the selection calls for. The engine leaves out what the store holds."""
        planned = []
        for layer in selection.stored_layers(self.name, self.needs):
            cell = self.cell(layer.slot, layer.inputs, context.training_identity(layer.group))
            planned.append(Work((cell,), partial(self._measure_cell, layer), memory=layer.memory))
        return planned

    def runs_by_default(self, selection: Selection) -> bool:
        """Whether `analyse` runs it when no task is named."""
        return False

    def refresh(self, index: Index) -> list[Work]:
        """Light work that brings its stored scores up to date from the store alone. It ends every `analyse`."""
        return []

    def describe(self, entry: StoredCell) -> Iterable[str]:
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
        """Cells for what is costly and is scored afterwards, such as predictions."""
        return Part(self.name, self.fit_part, self.fit_version)

    def cell(self, slot: Slot, inputs: Sequence[str], *further: Any) -> Cell:
        """A cell of scores, whose address holds the version, every setting, the best-layer rule and `further`."""
        if undeclared := [name for name in slot.values if name not in {own.name for own in self.dimensions}]:
            raise ProbestoreError(f"The dimensions of {self.name} do not include {listing(undeclared)}. Add them.")
        settings = _fields_of(self)
        own = {own.name: _as_column(settings[own.name]) for own in self.dimensions if own.name in settings}
        recorded = {"settings": described(settings), "best": described(self.best), "further": described(further)}
        return self.scores.cell(slot.at(**own), inputs, recorded)

    def output(self, cell: Cell, scores: pd.DataFrame, notes: Notes | None = None, **tables: pd.DataFrame) -> Output:
        """A cell's `scores` and further `tables`, ranked by the best-layer rule."""
        splits = list(scores["split"].unique()) if "split" in scores else [""]
        split = "test" if "test" in splits else splits[0]
        rank = self.best.rank(scores, cell.slot)
        # A layer with no score comes last. JSON has no infinity.
        notes = replace(notes or Notes(), split=split, rank=-sys.float_info.max if pd.isna(rank) else rank)
        return Output({SCORES: scores, **tables}, notes)

    def _measure_cell(self, layer: StoredLayer, root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
        rows = []
        for split in layer.scored_splits:
            group, measured = layer.groups[split], self.measure(layer, split)
            if not isinstance(measured, Mapping) or not measured:
                raise ProbestoreError(f"`measure` of {self.name} must return a dict of scores by metric.")
            warning = cautions.encode([*context.input_cautions(root, group), *self.check(layer, split)])
            place = {"split": split, "warning": warning, "depth": group.depth - 1, **context.training_facts(group)}
            for metric, score in measured.items():
                if not isinstance(score, Estimate):
                    score = exact(float(score), len(layer.items(split)))
                rows.append(score.row(metric, **place))
        yield self.output(cells[0], pd.DataFrame(rows))

    @property
    def declaration(self) -> Declaration:
        """All of the above that is data. It is stored with the results."""
        _check_declared(self)
        return Declaration(**{entry.name: getattr(self, entry.name) for entry in fields(Declaration)})


def _as_column(setting: Any) -> str | int | float:
    return setting if isinstance(setting, str | int | float) else str(described(setting))


def _fields_of(analysis: Analysis) -> dict[str, Any]:
    if is_dataclass(analysis):
        return {entry.name: getattr(analysis, entry.name) for entry in fields(analysis)}
    return vars(analysis)


def _check_declared(analysis: Analysis) -> None:
    """Refuse the mistakes that would otherwise show only after the work, or never."""
    kind = type(analysis)
    settings = _fields_of(analysis)
    annotated = (name for name, hint in inspect.get_annotations(kind).items() if "ClassVar" not in str(hint))
    if loose := [name for name in annotated if name not in settings and not hasattr(Analysis, name)]:
        raise ProbestoreError(f"Put @dataclass(frozen=True) on {kind.__name__}, to make {listing(loose)} settings.")
    if not isinstance(analysis.name, str) or not analysis.name.strip():
        raise ProbestoreError(f"The name of {kind.__name__} must be text.")
    if not all(isinstance(number, int) and number > 0 for number in (analysis.version, analysis.fit_version)):
        raise ProbestoreError(f"The version of {analysis.name} must be a whole number above zero.")
    for field, kinds in (("dimensions", {Dimension}), ("metrics", {Metric}), ("views", set(KINDS.values()))):
        given = getattr(analysis, field)
        if not isinstance(given, tuple | list) or any(type(item) not in kinds for item in given):
            names = listing(sorted(known.__name__ for known in kinds))
            raise ProbestoreError(f"The {field} of {analysis.name} must be a tuple of: {names}.")
    if taken := [dimension.name for dimension in analysis.dimensions if dimension.name in DESCRIPTIVE]:
        raise ProbestoreError(f"Results have a column '{taken[0]}' already. Rename that dimension of {analysis.name}.")
    if not isinstance(analysis.best, Best):
        raise ProbestoreError(f"The best-layer rule of {analysis.name} must be one such as BestOnDev('accuracy').")
    if not isinstance(analysis.needs, Needs) or analysis.needs.unit not in ("", *POOLINGS):
        raise ProbestoreError(f"{analysis.name} must need Needs('word'), Needs('sentence') or Needs(task=NAME).")
