"""Descriptions of the figures and tables that an analysis can ask for in its section of the report.

An analysis lists some of these in its `views`. They are plain data, stored with its results under their class and
field names, which must not change. The code that draws each one is in `reports/views/`.

A view that has nothing to show is left out of the report. In any caption, `{name}` is replaced by the value of the
column `name` in the first row of the results at the best layers.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class View:
    """The base class of views. A view stands for one or more figures or tables in an analysis's section."""


@dataclass(frozen=True)
class LayerCurves(View):
    """A chart of scores by layer, with a curve for each model and a panel for each language.

    Parameters
    ----------
    title, caption
        The figure's heading, and the text under it.
    metrics
        The names of the metrics to offer in a menu. By default they are the headline metrics.
    mean
        Whether to add a second figure with the mean over languages.

    Examples
    --------
    >>> from probestore.analysis import LayerCurves
    >>> LayerCurves(metrics=("anisotropy",), mean=False).title
    'By layer'
    """

    title: str = "By layer"
    caption: str = "A curve for each model."
    metrics: tuple[str, ...] = ()
    mean: bool = True


@dataclass(frozen=True)
class BesideProbe(View):
    """Curves of `metric` by layer beside the probe's stored scores, for an analysis that is about a probing task.

    The analysis names that task in its column `of`. The analysis's table in the terminal also gets the probe's main
    score.
    """

    title: str
    metric: str


@dataclass(frozen=True)
class Summary(View):
    """A table of the headline metrics at the best layer.

    Parameters
    ----------
    title
        The table's heading.

    Examples
    --------
    >>> from probestore.analysis import Summary
    >>> Summary("At the most isotropic layer")
    Summary(title='At the most isotropic layer')
    """

    title: str = "At the best layer"


@dataclass(frozen=True)
class Intervals(View):
    """A chart of the best layer's scores as points with their 95% intervals, coloured by model.

    Parameters
    ----------
    title, caption
        The figure's heading, and the text under it.
    metrics
        The names of the metrics to draw. By default they are the headline metrics.
    down
        The column whose values are listed down the side.
    panel
        The column whose values each get a panel.

    Examples
    --------
    >>> from probestore.analysis import Intervals
    >>> view = Intervals("By pooling", metrics=("accuracy",), down="pooling", panel="language")
    >>> view.caption
    'With 95% intervals.'
    """

    title: str = "Scores"
    caption: str = "With 95% intervals."
    metrics: tuple[str, ...] = ()
    down: str = "language"
    panel: str = "metric"


@dataclass(frozen=True)
class BesideBaseline(View):
    """A chart of one metric with its intervals, by language, in which its baseline is drawn like one more model."""

    title: str
    caption: str
    metric: str


@dataclass(frozen=True)
class Categories(View):
    """A chart like `BesideBaseline` with a row for each `category`, and a menu of the `column` that gave them."""

    title: str
    caption: str
    metric: str


@dataclass(frozen=True)
class Breakdown(View):
    """A table of one metric at the best layer, with a row for each language and each value of another column.

    Parameters
    ----------
    title, caption
        The table's heading, and the text under it.
    metric
        The name of the metric to show.
    by
        The column to break the metric down by.

    Examples
    --------
    >>> from probestore.analysis import Breakdown
    >>> Breakdown("By label", "On test.", metric="label_f1", by="label")
    Breakdown(title='By label', caption='On test.', metric='label_f1', by='label')
    """

    title: str
    caption: str
    metric: str
    by: str


@dataclass(frozen=True)
class Predictions(View):
    """A probe's confusion matrix, its F1 for each label and a sample of its errors.

    A regression gets a scatter plot and its largest errors instead.
    """


@dataclass(frozen=True)
class Trees(View):
    """A few sentences, each with its true dependency tree and the predicted one."""


@dataclass(frozen=True)
class LayerMap(View):
    """A heat map with a column for each layer, and a row for each value of the dimension `down`.

    A menu chooses among `metrics`.
    """

    title: str
    caption: str
    down: str
    metrics: tuple[str, ...] = ()


@dataclass(frozen=True)
class Details(View):
    """A table of the best layer's `metrics`, with a row for each value of the dimension `down`.

    `table` names another of the analysis's stored tables, whose columns are added to each row. A row of that table
    with a reason in its column `skipped` has no scores, and is listed in a separate table.
    """

    title: str
    caption: str
    down: str
    metrics: tuple[str, ...]
    table: str


@dataclass(frozen=True)
class SourceByTarget(View):
    """A heat map of scores, with a row for each language trained on and a column for each language scored on."""

    caption: str


@dataclass(frozen=True)
class LayerPairs(View):
    """A heat map of scores, with a row for each `layer` and a column for each `other_layer`."""

    caption: str


@dataclass(frozen=True)
class Clusters(View):
    """A heat map of the clusters that each language's sentences fell in, and a sample of the misplaced sentences.

    A sentence is misplaced if it fell in another language's cluster.
    """


@dataclass(frozen=True)
class Umap(View):
    """Small UMAP pictures of several layers, and a large one in which the reader can explore any layer."""


@dataclass(frozen=True)
class LanguageShares(View):
    """Bars for the shares of generated text that are in the prompt's language, in another, or unidentified."""


@dataclass(frozen=True)
class Continuations(View):
    """A sample of generated text, from the analysis's stored table that `table` names."""

    table: str


@dataclass(frozen=True)
class SteeredText(View):
    """A sample of prompts with their steered and unsteered continuations, from the stored table that `table` names."""

    table: str


@dataclass(frozen=True)
class Maps(View):
    """Maps, family trees and counts of the languages that a model was trained on."""


@dataclass(frozen=True)
class RecordedFigures(View):
    """The statistics ("figures") that extraction recorded about tokenizers and corpora."""


# Each view's class, by the name that it is stored under.
KINDS = {kind.__name__: kind for kind in View.__subclasses__()}
