"""The views that can show an analysis in the report. These are only descriptions: `reports/views/` draws them.

A view that finds nothing to show is left out. In a caption, `{name}` stands for the value of that column.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class View:
    """One or more figures of an analysis's section."""


@dataclass(frozen=True)
class LayerCurves(View):
    """Scores by layer, with a curve for each model and a panel for each language.

    `metrics` are offered in a menu; by default, the headline ones. `mean` adds the mean over languages.
    """

    title: str = "By layer"
    caption: str = "A curve for each model."
    metrics: tuple[str, ...] = ()
    mean: bool = True


@dataclass(frozen=True)
class BesideProbe(View):
    """For an analysis that is `of` a probing task: its `metric` at each layer, beside the task's own stored scores.

    The terminal's table gets the task's leading score too.
    """

    title: str
    metric: str


@dataclass(frozen=True)
class Summary(View):
    """A table of the headline metrics at the best layer."""

    title: str = "At the best layer"


@dataclass(frozen=True)
class Intervals(View):
    """The best layer's scores as points with their intervals. The columns `down` and `panel` lay them out."""

    title: str = "Scores"
    caption: str = "With 95% intervals."
    metrics: tuple[str, ...] = ()
    down: str = "language"
    panel: str = "metric"


@dataclass(frozen=True)
class Breakdown(View):
    """A table of one metric, with a row for each language and each value of the column `by`."""

    title: str
    caption: str
    metric: str
    by: str


@dataclass(frozen=True)
class Predictions(View):
    """A probe's confusion matrix, its F1 for each label, and a sample of its errors; for numbers, a scatter plot."""


@dataclass(frozen=True)
class Trees(View):
    """A few sentences, each with its true tree and the predicted one."""


@dataclass(frozen=True)
class LayerMap(View):
    """A heat map with a column for each layer, and a row for each value of the dimension `down`."""

    title: str
    caption: str
    down: str
    metrics: tuple[str, ...] = ()


@dataclass(frozen=True)
class Details(View):
    """A table of the best layer's `metrics` for each value of `down`, beside the columns of the analysis's `table`.

    Rows of that table with a reason in the column `skipped` have no scores, and are listed apart.
    """

    title: str
    caption: str
    down: str
    metrics: tuple[str, ...]
    table: str


@dataclass(frozen=True)
class SourceByTarget(View):
    """A heat map of each source language's scores on each other language."""

    caption: str


@dataclass(frozen=True)
class LayerPairs(View):
    """A heat map of each `layer` against each `other_layer`."""

    caption: str


@dataclass(frozen=True)
class Clusters(View):
    """Which cluster each language's sentences fell in, and a sample of those that strayed."""


@dataclass(frozen=True)
class Umap(View):
    """UMAP pictures by layer, and the explorer."""


@dataclass(frozen=True)
class LanguageShares(View):
    """What language each language's prompts were continued in."""


@dataclass(frozen=True)
class Continuations(View):
    """A sample of the generated text in `table`."""

    table: str


@dataclass(frozen=True)
class Maps(View):
    """Maps, family trees and counts of a model's languages."""


@dataclass(frozen=True)
class RecordedFigures(View):
    """The figures that extraction recorded about tokenizers and corpora."""


# By the name that each is stored under.
KINDS = {kind.__name__: kind for kind in View.__subclasses__()}
