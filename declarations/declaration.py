"""`Declaration`, the data that describes an analysis, and the `Metric` and `Finding` that it holds.

Each `Analysis` builds a declaration, which is stored beside its results. It is all that the store, the tables and the
report know about the analysis, so results can be shown even where the analysis is not installed. Field names are
stored, and must not change.

The *store* is the folder of hidden states and results. The *findings* are the report's opening section, which sums up
the best scores.
"""

import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from probestore.declarations import score_warnings
from probestore.declarations.dimensions import COMMON, LAYER, MODEL, POOLING, PROBE, Dimension
from probestore.declarations.score_warnings import CautionKind
from probestore.declarations.views import LayerCurves, Summary, View

# A metric whose name ends in one of these words is a share: a fraction that reports give in per cent. UUAS is the
# undirected unlabelled attachment score of a predicted tree.
_SHARE_SUFFIXES = ("accuracy", "f1", "uuas")


@dataclass(frozen=True)
class Metric:
    """A kind of score that an analysis gives, and how to show it.

    Parameters
    ----------
    name
        The metric's value in the `metric` column of the results.
    label
        The name to show in tables and charts. By default it is made from `name`.
    headline
        Whether summary tables show this metric. They lead with the first headline metric that the results have. If no
        metric is marked, all are shown.
    baselines
        The names of the metrics to draw beside this one's curves.
    model_free
        Whether the score needs no model, like a majority baseline. It is drawn as a grey line.
    terms
        The names of the metrics that this one compares: for selectivity, the probe's accuracy and its baseline's. The
        report's findings test the first of them against the next one that the results have.
    with_interval
        Whether summary tables give this metric's interval even where it is not their first metric.
    unless
        The name of another metric. This metric is hidden if the results have that other one.
    reading
        A few sentences on how to read the metric. If the metric is shown, they replace the analysis's own text in its
        section of the report.
    compared
        Whether `probestore compare`, which runs paired tests, tests this metric when the user names none. If no metric
        is marked, the headline ones that are not baselines are tested.
    lower_is_better
        Whether the best score is the lowest, as for a loss.
    grows_with_train
        Whether the score grows with the size of the train split. Results whose train splits differ in size then get a
        warning, even if they are in different languages.
    share
        Whether the score is a fraction, or a difference of two fractions, which the report gives in per cent. There
        is no need to set this for a name that ends in `accuracy`, `f1` or `uuas`, or for a metric with such `terms`.
    shows_peak
        Whether the rows of the best layer also give this metric's score at its peak: the layer where it is itself
        best on dev.
    statement
        A clause that says what a score means, for the report's findings, such as "{score} of tags are right". Any
        other `{name}` is replaced by the value of that column. By default it is the label, "is" and the score.
    called
        For a baseline, what a sentence calls it, such as "the control". By default, its label.
    chance
        The score of a guess, if no stored baseline gives that. "1/n" means one over the number of items.

    Examples
    --------
    >>> from probestore.analysis import Metric
    >>> chance = Metric("chance_accuracy", model_free=True)
    >>> accuracy = Metric("accuracy", headline=True, baselines=(chance.name,))
    >>> accuracy.baselines
    ('chance_accuracy',)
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
    statement: str = ""
    called: str = ""
    chance: float | Literal["1/n"] | None = None


@dataclass(frozen=True)
class Finding:
    """An analysis's entry in the report's findings: what it asks, and how to lay out its grid of best scores.

    By default the grid has a row for each model and a column for each language.

    Parameters
    ----------
    caption
        The grid's caption. `{score}` in it is replaced by the label of the first headline metric.
    metrics
        The names of the metrics in the grid. By default it holds the first headline metric.
    models_across
        Whether models are the columns, rather than the rows. General multilingual models then come before those made
        for particular languages.
    shows_layer
        Whether each score is followed by its layer.
    minor
        Whether to fold it away in the report's findings, unless all the other findings are minor too.
    heading
        If not empty, the terminal also prints best scores as this grid, under this heading.
    ranks_models
        Whether one model's score can be better than another's. If not, as for a similarity, the findings name the
        layers with the lowest and the highest score, and there is no grid.
    question
        What the analysis asks, in one line for a newcomer.

    Examples
    --------
    >>> from probestore.analysis import Finding
    >>> finding = Finding("{score} at the best layer.", metrics=("anisotropy",))
    >>> finding.shows_layer
    True
    """

    caption: str
    metrics: tuple[str, ...] = ()
    models_across: bool = False
    shows_layer: bool = True
    minor: bool = False
    heading: str = ""
    ranks_models: bool = True
    question: str = ""


@dataclass(frozen=True)
class Declaration:
    """Everything that the store, the tables and the report know about one analysis.

    Attributes
    ----------
    name, title
        What `--task` calls the analysis, and its heading in a report.
    version
        The analysis's version. It is raised when a change to the analysis changes its scores.
    command
        The probestore command that runs the analysis.
    dimensions
        The columns that tell its results apart.
    metrics
        The scores that its results hold.
    cautions
        The kinds of warning that the analysis gives, besides those that all analyses share.
    reading
        The paragraph that opens its section of the report.
    methods_text, credit
        Its sentence in the report's methods, and the credit for any data that it brings.
    views, finding
        The figures of its section, and its grid in the report's findings, if it has one.
    position
        Sections are sorted by this number.
    warnings_in
        Where the report lists its warnings: in the findings and in its section, in its section alone, or only as
        footnotes of its tables.
    languages_share_sentences
        Whether all languages are scored on translations of the same sentences. Their errors then do not average out.
    fit_part
        The name of the part (the kind of stored result) that holds each seed's raw output, such as a probe's
        predictions. Such an output is called a *fit*, though it is not a fitted model.
    from_figures
        Whether its rows are statistics that extraction recorded, such as subwords per word, rather than stored results.
        Here "figures" means numbers, and not charts.
    recognised_by
        The name of an entry in a stored result's notes (the facts kept beside its tables). A result with that entry was
        made by this analysis, whatever its task is called. Probing needs this, since its results are stored under names
        such as `pos`, and not under the analysis's own name.
    main_rows
        The name of a boolean column. If given, `--best` and the curves keep only the rows where it is true. The
        similarity analysis uses this to keep the pairs of layers that correspond in two models.
    chosen_by
        If given, the metric that chooses the best layer on dev, in place of the analysis's usual rule.
    layer_rule
        Which layer its best scores are at, such as "the layer that was best on dev".
    describe
        Returns the sentences for the report's methods about one stored result. Code cannot be stored, so this is None
        where the analysis is not installed.
    """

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
    layer_rule: str = "the best layer"
    describe: Callable[[Any], Iterable[str]] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def guess(cls, name: str, columns: Collection[str], metrics: Sequence[Metric] = ()) -> "Declaration":
        """Make a declaration for results that have none, from the `columns` that tell their rows apart."""
        common_names = {dimension.name for dimension in COMMON}
        common = [dimension for dimension in COMMON if dimension.name in columns]
        others = [Dimension(column) for column in columns if column not in common_names]
        return cls(name, name, dimensions=(*common, *others), metrics=tuple(metrics))

    @property
    def rerun_command(self) -> str:
        """The command line, after the word `probestore`, that makes this analysis's results."""
        if self.command == "analyse":
            return f"analyse --task {shlex.quote(self.name)}"
        return self.command

    @property
    def dimension_names(self) -> list[str]:
        """The names of the dimensions, in the order declared."""
        return [dimension.name for dimension in self.dimensions]

    @property
    def sorted_dimensions(self) -> list[Dimension]:
        """The dimensions in the order that rows are sorted by.

        That is the order declared, but with the pooling, the probe and the layer moved after the rest. Dimensions that
        do not sort rows come last of all.
        """
        inner_names = [POOLING.name, PROBE.name, LAYER.name]
        inner = []
        for name in inner_names:
            inner += [dimension for dimension in self.dimensions if dimension.name == name]
        others = [dimension for dimension in self.dimensions if dimension.name not in inner_names]
        outer = [dimension for dimension in others if dimension.sorts]
        unsorted = [dimension for dimension in others if not dimension.sorts]
        return outer + inner + unsorted

    @property
    def variants(self) -> list[str]:
        """The names of the dimensions, such as the pooling, that a report offers in menus and not side by side."""
        return [dimension.name for dimension in self.sorted_dimensions if dimension.variant]

    @property
    def places(self) -> list[Dimension]:
        """The dimensions that say where a model was scored, such as the language."""
        side_by_side = [dimension for dimension in self.sorted_dimensions if not dimension.variant]
        return [dimension for dimension in side_by_side if dimension.name not in (MODEL.name, LAYER.name)]

    @property
    def panel(self) -> Dimension | None:
        """The dimension whose values each get a panel in curves and a column in grids: most often the language."""
        places = self.places
        return places[0] if places else None

    @property
    def source(self) -> str:
        """The name of the dimension for the language trained on, in a cross-lingual analysis such as transfer.

        It is "" for any other analysis.
        """
        panel = self.panel
        if panel and panel.holds == "language" and panel.name != "language":
            return panel.name
        return ""

    def metric(self, name: str) -> Metric:
        """Return the declared metric of this name, or a metric with default settings if there is none."""
        for metric in self.metrics:
            if metric.name == name:
                return metric
        return Metric(name)

    def is_share(self, name: str) -> bool:
        """Return whether a metric is a fraction, or a difference of fractions, to be shown in per cent."""
        metric = self.metric(name)
        last_words = [term.rpartition("_")[2] for term in (name, *metric.terms)]
        return metric.share or any(word in _SHARE_SUFFIXES for word in last_words)

    def is_baseline(self, name: str) -> bool:
        """Return whether a metric needs no model, or is a baseline of another metric."""
        return self.metric(name).model_free or any(name in metric.baselines for metric in self.metrics)

    def is_difference(self, name: str) -> bool:
        """Return whether a metric is the difference of two others, as selectivity is."""
        terms = self.metric(name).terms
        return bool(terms) and terms[0] != name

    def choose_baselines(self, name: str, scores: Mapping[str, float]) -> list[str]:
        """Choose what the findings set a score against: its usual baseline, and the strongest of its others.

        `scores` has one result's scores by metric. A difference has only its second term.
        """
        metric = self.metric(name)
        candidates = metric.terms[1:] if self.is_difference(name) else (*metric.terms[1:], *metric.baselines)
        present = [baseline for baseline in dict.fromkeys(candidates) if baseline in scores]
        if len(present) < 2:
            return present
        usual, *others = present
        strongest = min if metric.lower_is_better else max
        return [usual, strongest(others, key=scores.__getitem__)]

    def headlines(self, present: Sequence[str]) -> list[str]:
        """Choose the metrics that a summary shows, the most important first, among those `present` in the results."""
        marked = [metric.name for metric in self.metrics if metric.headline]
        return self.visible_metrics(marked, present) or list(present)

    def compared(self, present: Sequence[str]) -> list[str]:
        """Choose the metrics that `compare` tests by default, among those `present` in the results."""
        marked = [name for name in present if self.metric(name).compared]
        if marked:
            return marked
        return [name for name in self.headlines(present) if not self.is_baseline(name)]

    def main_metric(self, present: Collection[str]) -> str:
        """Return the first declared metric that has baselines and is `present`, such as accuracy, or "" if none is."""
        for metric in self.metrics:
            if metric.baselines and metric.name in present:
                return metric.name
        return ""

    def visible_metrics(self, names: Iterable[str], present: Collection[str]) -> list[str]:
        """Keep those of `names` that are `present` in the results and are not hidden by their `unless`, once each."""
        return [name for name in dict.fromkeys(names) if name in present and self.metric(name).unless not in present]

    def kind_of(self, warning: str) -> CautionKind:
        """Find the kind of a warning from its text.

        If several kinds match, the one with the longest template (`wording`) is taken. If none does, a kind is made for
        the text. A kind matches (`says`) if the text has all the fixed parts of the kind's template.
        """
        matching = [kind for kind in (*score_warnings.COMMON, *self.cautions) if kind.says(warning)]
        return max(matching, key=lambda kind: len(kind.wording), default=CautionKind(warning, warning))
