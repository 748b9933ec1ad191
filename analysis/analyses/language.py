"""Language identity: does a layer group sentences by their language?"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.best import LastLayer
from probestore.analysis.engine.selection import Selection, by
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context, sentences
from probestore.analysis.inputs.sentences import Sentences
from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.kmeans import (
    MOST_IN_A_SMALL_GROUP,
    NGRAM_DIMENSIONS,
    Clustering,
    is_large,
    ngram_features,
)
from probestore.analysis.methods.neighbours import nearest_other
from probestore.analysis.methods.projection import project
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.supervised.shared_settings import Seeded
from probestore.common.errors import ProbestoreError, listing
from probestore.common.text_columns import text_array
from probestore.core.resources.languages import GROUPS, display_name, resolve_language
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
from probestore.core.tasks.metrics import Estimate
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, GROUP, LANGUAGE, LAYER, MODEL, POOLING
from probestore.declarations.views import Clusters, LayerCurves, Summary, Umap
from probestore.store.hashing import digest_frame
from probestore.store.query import token_figures
from probestore.store.records import Group, Notes, Part, Result, Slot, StoredResult, shared_layers

_FOLDS = 5
_LARGE = "large"  # In the settings of a large group's cells.
_UMAP_NOTICE = "UMAP compiles for a minute or two before its first picture; --umap-layers limits or skips it."


@dataclass(frozen=True)
class LanguageIdentity(Seeded):
    """K-Means looks for as many clusters as there are languages. High F1 means that a layer groups sentences by
    language; low F1 with an accurate probe means that language is there, but meaning or something else dominates.
    """

    groups: list[str] = setting("groups")
    group: dict[str, list[str]] = setting("group")
    umap_layers: list[int] | None = setting("umap_layers")

    name, title, version, fit_version, position = "language", "Language identity", 3, 1, 20
    needs = Needs("sentence")
    dimensions = (CORPUS, GROUP, MODEL, LANGUAGE, POOLING, LAYER)
    metrics = (
        Metric("f1", headline=True, baselines=("ngram_f1", "chance_f1"), compared=True),
        Metric("ami", "AMI", headline=True),
        Metric("probe_accuracy", headline=True),
        Metric("ngram_f1", "Character n-gram F1", headline=True, model_free=True),
        Metric("chance_f1", headline=True, model_free=True),
        Metric("stray_translation_rate", "Strays beside their translation", share=True),
        Metric("language_f1", "F1"),
        Metric("unknown_rate", "Unknown tokens", share=True),
    )
    best = LastLayer()  # Clustering has no dev score to choose on.
    views = (
        LayerCurves(
            "Clustering by layer",
            "Grey lines need no model: K-Means on character n-grams, and chance.",
            ("f1", "ami", "probe_accuracy", "stray_translation_rate"),
            mean=False,
        ),
        Summary("At the last layer"),
        Clusters(),
        Umap(),
    )
    finding = Finding(
        "Macro-F1 of K-Means at the last layer that was analysed.",
        models_across=True,
        shows_layer=False,
        heading="macro-F1 of K-Means at the last layer analysed",
    )
    methods_text = (
        "K-Means was run in the original space with k set to the number of languages, with restarts, and clusters "
        "were matched to languages one to one."
    )

    def resolved(self, languages: Iterable[tuple[Slot, Sequence[str]]]) -> Self:
        members = {str(slot.own[GROUP.name]): list(codes) for slot, codes in languages}
        declared = {name: codes for name, codes in members.items() if name not in GROUPS or name in self.group}
        return replace(self, groups=list(members), group=declared)

    def runs_by_default(self, selection: Selection) -> bool:
        return bool(sentences.translated_languages(selection))

    def plan(self, selection: Selection) -> list[Work]:
        planned: list[Work] = []
        reasons = []
        found = selection.groups(self.name, sentences.is_sentences, by_language=not (self.groups or self.group))
        for groups in by(found, "corpus", "model", "pooling"):
            chosen, missing = self._choose_groups(selection, list(dict.fromkeys(group.language for group in groups)))
            reasons += [f"{groups[0].model} on {groups[0].corpus}: {reason}" for reason in missing]
            for name, languages in chosen.items():
                planned += self._plan_group(selection, name, [group for group in groups if group.language in languages])
        if selection.corpus.corpus or selection.corpus.data or not planned:
            selection.failures += reasons
        return planned

    def describe(self, entry: StoredResult) -> Iterator[str]:
        yield from super().describe(entry)
        if _LARGE in entry.result.settings:
            yield (
                f"In a group of over {MOST_IN_A_SMALL_GROUP} languages, each seed had one start and no restart, and "
                f"character n-grams were held to {NGRAM_DIMENSIONS} dimensions by a truncated SVD."
            )

    def _choose_groups(self, selection: Selection, present: list[str]) -> tuple[dict[str, list[str]], list[str]]:
        """The groups to cluster, and why any that were asked for cannot be."""
        declared = GROUPS | self.group
        asked = [selection.repository.resolve("group", name, list(declared)) for name in self.groups] or list(
            self.group
        )
        complete = {}
        for name, members in declared.items():
            with suppress(ProbestoreError):
                complete[name] = [resolve_language(language, present) for language in members]
        if asked:
            missing = [name for name in asked if name not in complete]
            reasons = [f"the group {name} needs {listing(declared[name])}. Extract them all." for name in missing]
            return {name: complete[name] for name in asked if name in complete}, reasons
        if complete and not selection.corpus.languages:
            return complete, []
        if len(present) < 2:
            return {}, [f"clustering needs two languages, and there is only {present[0]}. Extract another."]
        own_name = "+".join(sorted(present)) if selection.corpus.languages else "all"
        name = next((name for name, members in complete.items() if set(members) == set(present)), own_name)
        return {name: present}, []

    def _plan_group(self, selection: Selection, name: str, groups: list[Group]) -> Iterator[Work]:
        languages = {group.language for group in groups}
        splits = {same[0].split: Sentences(tuple(same)) for same in by(groups, "split") if len(same) == len(languages)}
        if not splits:
            selection.failures.append(
                f"The languages of the group {name} share no split. Extract the same split for each."
            )
            return
        scored = next(splits[split] for split in ("test", "dev", "train") if split in splits)
        training = next(
            (splits[split] for split in ("train", "dev") if split in splits and split != scored.split), None
        )
        used, first = [*scored.groups, *(training.groups if training else ())], scored.groups[0]
        place = context.slot_of(first).without("language").at(group=name)
        # The n-grams need no model, but take their sentences from one, whose empty rows are left out.
        scored_inputs = sentences.inputs(selection, scored.groups)
        method = {"seeds": self.seeds} | ({_LARGE: True} if is_large(len(languages)) else {})
        ngrams = Part(self.name, "sentences", self.version).cell(place, scored_inputs, method)
        needs = (Work((ngrams,), partial(self._cluster_ngrams, scored)),)
        memory = sum(group.rows for group in used) * first.dim * 4 * 4
        settings = method | {"training": context.training_identity(first)}
        for layer in selection.layers(shared_layers(used), first):
            cell = self.scores.cell(place.at(layer=layer), sentences.inputs(selection, used), settings)
            yield Work((cell,), partial(self._cluster, scored, training, ngrams, layer), needs, memory)
            if self._projects(layer, first):
                picture = Part(self.name, "umap", self.fit_version).cell(cell.slot, scored_inputs)
                yield Work((picture,), partial(_project, scored, layer), memory=memory, notice=_UMAP_NOTICE)

    def _projects(self, layer: int, group: Group) -> bool:
        if self.umap_layers is None:
            return True
        # A service's one layer stands for any.
        return layer in self.umap_layers or (bool(self.umap_layers) and group.depth == 1)

    def _cluster_ngrams(self, scored: Sentences, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
        table = scored.table(root)
        features = ngram_features(table["text"], table["language"].nunique())
        f1 = Clustering.fit(features, table["language"], scored.clusters(root, table), self.seeds).f1()
        tables = {"sentences": table.assign(split=scored.split), "ngrams": pd.DataFrame([f1.row("ngram_f1")])}
        kept = resamples.tables({scored.split: {"ngram_f1": f1}})
        yield Output(tables | {f"ngram_{name}": own for name, own in kept.items()}, Notes(seeds=self.seeds))

    def _cluster(
        self,
        scored: Sentences,
        training: Sentences | None,
        ngrams: Result,
        layer: int,
        root: Path,
        cells: Sequence[Result],
    ) -> Iterator[Output]:
        table, features = scored.table(root), scored.features(root, layer)
        constant = Scaler.fit(features, "centre").constant
        clusters = scored.clusters(root, table)
        accuracy = _probe_accuracy(
            features, table, clusters, (training.features(root, layer), training.table(root)) if training else None
        )
        features -= features.mean(0)  # Moves no distance, and keeps float32 exact enough.
        clustering = Clustering.fit(features, table["language"], clusters, self.seeds)
        strays = _strays(features, table, clustering)
        overall = {"f1": clustering.f1(), "ami": clustering.ami(), "chance_f1": clustering.chance()}
        if accuracy:
            overall["probe_accuracy"] = accuracy
        if len(strays) and not constant:
            of_strays = strays["id"].map(dict(zip(table["id"], clusters, strict=True)))
            overall["stray_translation_rate"] = metrics.share(of_strays, strays["is_translation"].to_numpy())
        summary = [estimate.row(name) for name, estimate in overall.items()]
        summary += ngrams.read(root, "ngrams").to_dict("records")
        scores = _with_languages(root, summary, scored, layer, clustering, constant)
        scores = scores.assign(split=scored.split, depth=scored.groups[0].depth - 1)
        overall |= resamples.read(ngrams.stored(root), scored.split, prefix="ngram_")
        tables = {"confusion": clustering.confusion(), "strays": strays, **resamples.tables({scored.split: overall})}
        documents = "" if clusters.equals(table["id"]) else digest_frame(clusters.to_frame())
        notes = Notes(seeds=self.seeds, labels=digest_frame(table), documents=documents)
        yield self.output(cells[0], scores, notes, **tables)


def _with_languages(
    root: Path, summary: list[dict[str, object]], scored: Sentences, layer: int, clustering: Clustering, constant: bool
) -> pd.DataFrame:
    """The group's rows, which carry every language's warnings, and then each language's own."""
    is_unexpected = constant and not context.is_constant_by_design(scored.groups[0], layer)
    shared = [score_warnings.SAME_VECTORS.of()] if is_unexpected else []
    shared += [score_warnings.TOLD_THE_LANGUAGE.of()] if any(group.tokens.tag for group in scored.groups) else []
    rows, every, by_language = [], list(shared), clustering.f1_by_language()
    for group in (group for group in scored.groups if group.language in by_language):
        own = context.input_cautions(root, group) + context.layer_cautions(root, group, layer, by_distance=True)
        every += [replace(caution, about=display_name(group.language)) for caution in own]
        place = {
            "language": group.language,
            "warning": score_warnings.encode(shared + own),
            **context.training_facts(group),
        }
        rows.append(by_language[group.language].row("language_f1", **place))
        if unknown := token_figures(group.counts).get("unknown_rate"):
            rows.append(metrics.exact(*unknown).row("unknown_rate", **place))
    kind = context.training_facts(scored.groups[0])["model_kind"]
    whole = {"language": "", "warning": score_warnings.encode(every), "model_kind": kind}
    return pd.DataFrame([row | whole for row in summary] + rows)


def _probe_accuracy(
    features: Features, table: pd.DataFrame, clusters: pd.Series, training: tuple[Features, pd.DataFrame] | None
) -> Estimate | None:
    """A linear probe's accuracy, with all translations of a sentence on one side of each split."""
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import GroupKFold

    def predict(known: Features, languages: pd.Series, unknown: Features) -> np.ndarray:
        scaler = Scaler.fit(known, "standard")
        # A penalty of one for each dimension keeps its strength alike across models.
        classifier = RidgeClassifier(alpha=known.shape[1]).fit(scaler.apply(known), languages.to_numpy(object))
        return classifier.predict(scaler.apply(unknown))

    predicted = np.empty(len(table), object)
    if training is not None and (apart := ~training[1]["id"].isin(table["id"]).to_numpy()).any():
        predicted = predict(training[0][apart], training[1]["language"][apart], features.copy())
    elif (ids := table["id"].nunique()) > 1:
        for known, unknown in GroupKFold(min(_FOLDS, ids)).split(features, groups=table["id"].to_numpy()):
            predicted[unknown] = predict(features[known], table["language"].iloc[known], features[unknown])
    else:
        return None
    return metrics.share(clusters, predicted == table["language"].to_numpy(object))


def _strays(features: Features, table: pd.DataFrame, clustering: Clustering) -> pd.DataFrame:
    """Sentences in another language's cluster under the first seed, each with its nearest neighbour."""
    rows = np.flatnonzero(clustering.assigned[0] != clustering.languages)
    nearest = nearest_other(features, rows)
    strays = table.iloc[rows][["language", "id"]].assign(
        cluster=text_array(np.array(clustering.names)[clustering.assigned[0][rows]]),
        neighbour_language=table["language"].array[nearest],
        neighbour_id=table["id"].array[nearest],
    )
    return strays.assign(is_translation=strays["id"] == strays["neighbour_id"])


def _project(scored: Sentences, layer: int, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
    points = project(scored.features(root, layer))
    table = scored.table(root)[["language", "id"]].assign(split=scored.split, x=points[:, 0], y=points[:, 1])
    yield Output({"umap": table}, Notes(rank=layer))
