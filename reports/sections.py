"""A section of the report for each analysis: what it shows, and how to read it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from probestore.reports import charts, examples, pictures, tables
from probestore.reports.charts.style import Colours
from probestore.reports.content import Block, Panel, Section, parts, table_block
from probestore.reports.labels import TASKS, headline_metrics, words
from probestore.store.index import Index
from probestore.store.reader import Store

_VARIANTS = ("of", "corpus", "pooling", "probe", "pivot")
_RAW = "Raw scores"
_READINGS = {
    "selectivity": "Selectivity is a probe's accuracy minus its accuracy on a control task, in which each distinct "
    "word or mention has one random label. It is high where the layer, and not the probe's memory, holds the answer. "
    "Compare it between models and layers, not between languages: words unseen in train cap the control.",
    "gain": "Gain is a probe's F1 minus that of the same probe on the model's untrained twin, so it is what "
    "training added. Read both terms: a weak probe on the twin would inflate it.",
    "f1": "Entity-level F1 of a probe on each layer. No untrained twin was stored to compare it with.",
    "accuracy": "Accuracy of a probe on each layer's sentence vectors. What lies above the untrained BiLSTM is "
    "what the model adds to a random encoding of the same words.",
    "language": "K-Means looks for as many clusters as there are languages. High F1 means that a layer groups "
    "sentences by language; low F1 with an accurate probe means that language is there, but meaning or something "
    "else dominates.",
    "retrieval": "How often a sentence's nearest neighbour in the pivot language is its own translation. MEXA "
    "asks for the match to hold both ways. Centring first removes each language's mean vector.",
    "transfer": "A probe is fitted and chosen on one language, and scored on the others. The diagonal is the "
    "ordinary probe. Centring first moves each language's training mean onto the source's.",
    "mdl": "How much shorter the labels become when they are sent with a probe that learns as it goes. "
    "Compression is higher the more easily the labels are read from a layer. It is measured against a uniform code, "
    "so uneven labels alone lift it above 1.",
    "pooling": "Each way of making one vector from several subwords, at its own best layer on dev. A difference "
    "whose interval leaves out zero is unlikely to be chance.",
    "finetune": "The whole model is trained on the task, and the best epoch on dev is scored on test. Where "
    "there is a probe on the frozen model, the gap between them is what fine-tuning adds.",
    "generation": "Whether a model continues a prompt in the prompt's language. This says nothing of whether "
    "the text makes sense: read the samples.",
    "audit": "Figures recorded during extraction. Many subwords a word, unknown tokens or test items that "
    "occur in train change what a score means.",
}


@dataclass(frozen=True)
class Analysis:
    """One task's results, and how the report shows them."""

    store: Store
    index: Index
    task: str
    results: pd.DataFrame
    best: pd.DataFrame
    colours: Colours
    text: bool

    def section(self) -> Section:
        if self.task == "language":
            return self._language()
        own: dict[str, Callable[[], Iterator[Block]]] = {
            "retrieval": self._by_layer,
            "mdl": self._by_layer,
            "transfer": self._transfer,
            "pooling": self._pooling,
            "finetune": self._finetune,
            "generation": self._generation,
            "audit": self._audit,
        }
        reading = _READINGS.get(self.task) or _READINGS[headline_metrics(self.best)[0]]
        blocks = list(own.get(self.task, self._probing)())
        # Transfer can have a warning for each pair of languages, which would bury the others among the findings.
        warnings = tables.warnings(self.best) if self.task == "transfer" else []
        return Section(self.task, TASKS.get(self.task, self.task), [reading], blocks, warnings)

    def _summary(self, title: str = "At the best layer") -> Block:
        return table_block(title, "Brackets hold 95% intervals.", tables.summary(self.best))

    def _curves(self, draw: Callable[..., object], metrics: Sequence[str], title: str, caption: str) -> Block:
        panels = []
        for options, rows in parts(self.results, *_VARIANTS):
            axes = {"Layer": False} | ({"Relative depth": True} if rows["depth"].nunique() > 1 else {})
            panels += [
                Panel(
                    options | {"Score": words(metric), "Axis": axis},
                    partial(draw, rows, metric, relative=relative, colours=self.colours),
                )
                for metric in metrics
                if (rows["metric"] == metric).any()
                for axis, relative in axes.items()
            ]
        return Block(title, f"{caption} Bands are 95% intervals.", panels)

    def _layers(self, metrics: Sequence[str], title: str) -> Iterator[Block]:
        if self.results["language"].nunique() > 1:
            caption = "The mean over the languages that every model was run on."
            yield self._curves(charts.mean_curves, metrics, f"{title}, averaged over languages", caption)
        caption = "Dashed lines are baselines." if title == _RAW else "A curve for each model."
        yield self._curves(charts.layer_curves, metrics, f"{title}, for each language", caption)

    def _by_layer(self) -> Iterator[Block]:
        yield from self._layers(headline_metrics(self.results), "By layer")
        yield self._summary()

    def _probing(self) -> Iterator[Block]:
        present = set(self.results["metric"])
        if against := [name for name in ("selectivity", "gain", "bilstm_gain") if name in present]:
            yield from self._layers(against, "Against the baseline")
        yield from self._layers(["accuracy", "f1"], _RAW)
        yield self._summary()
        panels, keys = [], ["corpus", "model", "language", "pooling", "probe"]
        by_label = partial(charts.intervals, metrics=["label_f1"], down="label", colours=self.colours)
        predicted = self.store.predictions(self.task, split="test").groupby(keys)
        words_of = {group.key[:3]: group.items for group in self.index.groups() if group.key[3:5] == ("test", "word")}
        for options, rows in parts(self.best, *keys):
            place = rows.iloc[0]
            predictions = predicted.get_group(tuple(place[keys]))
            # Only words and mentions are marked as seen or not.
            items = words_of[tuple(place[["model", "corpus", "language"]])] if "seen" in predictions else None
            panels += [
                Panel(options, partial(charts.confusion, predictions[["gold", "predicted"]]), name="confusion"),
                Panel(options, partial(by_label, rows), name="labels"),
            ]
            if self.text:
                panels.append(Panel(options, table=examples.errors(predictions, items and items.read(self.store.path))))
        caption = "On test: the confusion matrix, F1 for each label" + ", and a sample of errors." * self.text
        yield Block("Inside the best layer", caption.rstrip(".") + ".", panels)

    def _language(self) -> Section:
        metrics = ["f1", "ami", "probe_accuracy", "stray_translation_rate"]
        caption = "Grey lines need no model: K-Means on character n-grams, and chance."
        found = [self._curves(charts.layer_curves, metrics, "Clustering by layer", caption)]
        found.append(self._summary("At the last layer"))
        panels, confusions = [], self.store.table("language", "confusion", best=True)
        marks = self.best[self.best["metric"].isin(["language_f1", "unknown_rate"])]
        for options, rows in parts(confusions, "corpus", "group", "model", "pooling"):
            own = marks.merge(rows[["corpus", "group", "model", "pooling"]].head(1))
            panels += [
                Panel(options, partial(charts.cluster_confusion, rows)),
                Panel(options, table=tables.listed(own)),
            ]
        found.append(Block("Each language at the last layer", "Clusters are named by their best match.", panels))
        sentences = self.store.table("language", "sentences") if self.text else None
        if sentences is not None and len(strays := self.store.table("language", "strays", best=True)):
            panels = [
                Panel(options, table=examples.strays(rows, sentences))
                for options, rows in parts(strays, "corpus", "group", "model", "pooling")
            ]
            caption = "A sample of sentences that fell in another language's cluster, at the last layer."
            found.append(Block("Strays and their nearest neighbours", caption, panels))
        points: dict[str, Any] = {}
        if "umap" in self.store.tables("language"):
            drawn, points = pictures.blocks(self.store.table("language", "umap"), sentences, self.colours)
            found += drawn
        return Section("language", TASKS["language"], [_READINGS["language"]], found, points=points)

    def _transfer(self) -> Iterator[Block]:
        metrics = headline_metrics(self.results)
        panels = [
            Panel(options | {"Score": words(metric)}, partial(charts.transfer_matrix, rows, metric))
            for options, rows in parts(self.best, *_VARIANTS, "model")
            for metric in metrics
            if (rows["metric"] == metric).any()
        ]
        yield Block("Source by target", "On test, at the layer that was best on each source's own dev split.", panels)
        caption = "Each panel is a source, with its mean score on the other languages."
        yield self._curves(charts.layer_curves, metrics, "Transfer by layer", caption)
        yield self._summary()

    def _points(self, rows: pd.DataFrame, metrics: Sequence[str], *columns: str, **layout: str) -> list[Panel]:
        return [
            Panel(options, partial(charts.intervals, own, present, colours=self.colours, **layout))
            for options, own in parts(rows, *columns)
            if (present := [metric for metric in metrics if (own["metric"] == metric).any()])
        ]

    def _pooling(self) -> Iterator[Block]:
        metrics = [name for name in headline_metrics(self.best) if name.endswith("_difference")]
        panels = self._points(self.best, metrics, "of", "corpus", "probe")
        yield Block("Paired differences", f"Each pooling minus “{self.best['against'].iloc[0]}”, on test.", panels)
        yield self._summary()

    def _finetune(self) -> Iterator[Block]:
        panels = self._points(self.best, headline_metrics(self.best), "of", "corpus", down="metric", panel="language")
        yield Block("Fine-tuned and probed", "On test, with 95% intervals.", panels)
        yield self._summary("Scores")

    def _generation(self) -> Iterator[Block]:
        panels = [
            Panel(options, partial(charts.generation_shares, rows)) for options, rows in parts(self.best, "corpus")
        ]
        yield Block("Language of the continuations", "Empty and unidentifiable text is counted apart.", panels)
        yield self._summary("Scores")
        if panels := self._points(self.best, ["category_same_language"], "corpus", down="category", panel="language"):
            yield Block("By category of prompt", "Intervals resample prompts, so few prompts make them wide.", panels)
        if len(others := self.best[self.best["metric"] == "written_in"]):
            yield table_block("What the rest was written in", "Shares of all continuations.", tables.listed(others))
        if self.text:
            texts = self.store.table("generation", "generations")
            panels = [
                Panel(options, table=examples.generations(rows))
                for options, rows in parts(texts, "corpus", "model", "language")
            ]
            yield Block("Sample generations", "The first continuation of a sample of prompts.", panels)

    def _audit(self) -> Iterator[Block]:
        rows = self.results
        # Test where there is one, since that is what the scores are about.
        rows = rows[rows["split"] == rows.groupby(["corpus", "language"])["split"].transform(_scored_split)]
        rows = rows.assign(split="test") if rows["split"].nunique() > 1 else rows
        tokenizers, corpora = rows[rows["model"] != ""], rows[rows["model"] == ""]
        if panels := self._points(tokenizers, ["fertility", "split_rate", "unknown_rate"], "corpus", "unit"):
            yield Block("Tokenizers", "On the split that is scored.", panels)
        for title, own in (("Tokenizer figures", tokenizers), ("Corpus figures", corpora)):
            panels = [
                Panel(options, table=tables.summary(part))
                for options, part in parts(own, "corpus", "unit")
                if len(part)
            ]
            yield from [Block(title, "On the split that is scored.", panels)] if panels else []


def _scored_split(splits: pd.Series) -> str:
    return next(name for name in ("test", "dev", "train") if name in set(splits))
