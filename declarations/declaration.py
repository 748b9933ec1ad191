"""An analysis's declaration: all that the store, the tables and the report know of it."""

import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from probestore.declarations import score_warnings
from probestore.declarations.dimensions import COMMON, LAYER, MODEL, POOLING, PROBE, Dimension
from probestore.declarations.score_warnings import CautionKind
from probestore.declarations.views import LayerCurves, Summary, View

_SHARES = ("accuracy", "f1", "uuas")


@dataclass(frozen=True)
class Metric:
    """A kind of score in the results.

    Parameters
    ----------
    name
        Its value in the `metric` column.
    label
        Its name for people; by default, made from `name`.
    headline
        Whether summaries show it. They lead with the first that is there. If none is marked, all are shown.
    baselines
        Metrics to draw beside its curves.
    model_free
        Whether it is the same at every layer, and so is drawn as a grey line.
    terms
        The metrics that it compares. The findings test the first against the next one that is there.
    with_interval
        Whether summaries give its interval even where it does not lead.
    unless
        A metric in whose presence this one is not shown.
    reading
        How to read it. The section gives this in place of the analysis's own text, if the metric is shown.
    compared
        Whether `compare` takes it when no metric is named. If none is marked, it takes the headline ones.
    lower_is_better
        Whether the layer that is best by it is the one where it is lowest.
    grows_with_train
        Whether results with trains of unequal size get a warning, even in different languages.
    share
        Whether it is a share, or a difference of two, which the report gives in per cent. An accuracy, an F1 or a
        UUAS is one by its name, and so is a difference between those.
    shows_peak
        Whether the best rows also give its score at the layer where it is itself best on dev.
    """

    name: str
    label: str = ""
    headline: bool = False
    baselines: tuple[str, ...] = ()
    model_free: bool = False
    terms: tuple[str, ...] = ()
    with_interval: bool = False
    unless: str = ""
    reading: str = ""
    compared: bool = False
    lower_is_better: bool = False
    grows_with_train: bool = False
    share: bool = False
    shows_peak: bool = False


@dataclass(frozen=True)
class Finding:
    """An analysis's grid of best scores, at the top of the report and in LaTeX.

    Parameters
    ----------
    caption
        `{score}` stands for the leading metric.
    metrics
        What the grid holds; by default, the leading metric.
    models_across
        Whether models run across, general ones first, rather than down.
    shows_layer
        Whether each score names its layer.
    minor
        Whether it leads the report only when no other finding does.
    heading
        If given, the terminal prints the grid too, under these words.
    """

    caption: str
    metrics: tuple[str, ...] = ()
    models_across: bool = False
    shows_layer: bool = True
    minor: bool = False
    heading: str = ""


@dataclass(frozen=True)
class Declaration:
    """`probestore.Analysis` describes each field."""

    name: str
    title: str
    version: int = 1
    command: str = "analyse"
    dimensions: tuple[Dimension, ...] = ()
    metrics: tuple[Metric, ...] = ()
    cautions: tuple[CautionKind, ...] = ()
    reading: str = ""
    methods_text: str = ""
    credit: str = ""
    views: tuple[View, ...] = (LayerCurves(), Summary())
    finding: Finding | None = None
    position: int = 80
    warnings_in: Literal["findings", "section", "tables"] = "findings"
    languages_share_sentences: bool = False
    fit_part: str = "predictions"
    from_figures: bool = False
    recognised_by: str = ""
    main_rows: str = ""
    chosen_by: str = ""
    # Code, and so there only where the analysis is installed: the methods paragraph's sentences for a stored cell.
    describe: Callable[[Any], Iterable[str]] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def guess(cls, name: str, columns: Collection[str], metrics: Sequence[Metric] = ()) -> "Declaration":
        """For results that nothing declares. `columns` are those that tell its rows apart."""
        common = [dimension for dimension in COMMON if dimension.name in columns]
        own = [Dimension(column) for column in columns if column not in {known.name for known in COMMON}]
        return cls(name, name, dimensions=(*common, *own), metrics=tuple(metrics))

    @property
    def rerun(self) -> str:
        """The command that makes its results."""
        return f"analyse --task {shlex.quote(self.name)}" if self.command == "analyse" else self.command

    @property
    def dimension_names(self) -> list[str]:
        return [dimension.name for dimension in self.dimensions]

    @property
    def nested(self) -> list[Dimension]:
        """The dimensions as rows are ordered by them: as declared, but with the pooling, probe and layer innermost."""
        inner = [POOLING.name, PROBE.name, LAYER.name]
        outer = [own for own in self.dimensions if own.sorts and own.name not in inner]
        last = [own for own in self.dimensions if not own.sorts and own.name not in inner]
        return [*outer, *(own for name in inner for own in self.dimensions if own.name == name), *last]

    @property
    def variants(self) -> list[str]:
        return [dimension.name for dimension in self.nested if dimension.variant]

    @property
    def places(self) -> list[Dimension]:
        """The dimensions that say where a model was scored, such as the language."""
        return [own for own in self.nested if not own.variant and own.name not in (MODEL.name, LAYER.name)]

    @property
    def panel(self) -> Dimension | None:
        """What curves get a panel for, and grids a column: most often the language."""
        return next(iter(self.places), None)

    @property
    def source(self) -> str:
        """The dimension that names the language a result is trained on, where that is not `language`; else ""."""
        panel = self.panel
        return panel.name if panel and panel.holds == "language" and panel.name != "language" else ""

    def metric(self, name: str) -> Metric:
        return next((metric for metric in self.metrics if metric.name == name), Metric(name))

    def is_share(self, name: str) -> bool:
        metric = self.metric(name)
        return metric.share or any(own.rpartition("_")[2] in _SHARES for own in (name, *metric.terms))

    def headlines(self, present: Sequence[str]) -> list[str]:
        """Those of the metrics `present` that a summary shows, the most telling first."""
        return self.shown([metric.name for metric in self.metrics if metric.headline], present) or list(present)

    def is_baseline(self, name: str) -> bool:
        return self.metric(name).model_free or any(name in metric.baselines for metric in self.metrics)

    def compared(self, present: Sequence[str]) -> list[str]:
        """Those of the metrics `present` that `compare` takes by default."""
        marked = [name for name in present if self.metric(name).compared]
        return marked or [name for name in self.headlines(present) if not self.is_baseline(name)]

    def own_score(self, present: Collection[str]) -> str:
        """The leading one of the metrics `present` that has baselines, such as accuracy; "" if none has."""
        return next((metric.name for metric in self.metrics if metric.baselines and metric.name in present), "")

    def shown(self, wanted: Iterable[str], present: Collection[str]) -> list[str]:
        return [name for name in dict.fromkeys(wanted) if name in present and self.metric(name).unless not in present]

    def kind_of(self, warning: str) -> CautionKind:
        """The kind that a warning in words is of. One that nothing declares is a kind of its own."""
        fitting = (kind for kind in (*score_warnings.COMMON, *self.cautions) if kind.says(warning))
        return max(fitting, key=lambda kind: len(kind.wording), default=CautionKind(warning, warning))
