"""Language identity: does a layer group sentences by their language?

For each layer, K-Means clusters the sentences of a set of languages, and a linear probe predicts their language. UMAP
draws them. The baseline clusters the sentences' character n-grams, with no model.

- A *language group* is a named set of languages, which users choose with `--groups`.
- A `Group` is something else, the store's unit of vectors: one model, corpus, language, split and pooling.
- A *cluster* is one of K-Means, except in `scored.clusters`, where it is what the intervals resample whole.
- A *stray* is a sentence that K-Means puts in another language's cluster.
- An `id` is shared by a sentence and its translations.
- A *result*, or `cell`, is a stored folder of tables. Its `Slot` is its key, and its `Part` is its kind.

`resamples.as_tables` keeps the scores' bootstrap draws, so that `probestore compare` can test differences later.
"""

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
from probestore.analysis.engine.selection import Selection, group_by
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import score_context, sentences
from probestore.analysis.inputs.sentences import Sentences
from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.kmeans import (
    MAX_SMALL_GROUP,
    NGRAM_DIMENSIONS,
    Clustering,
    is_large,
    make_ngram_features,
)
from probestore.analysis.methods.neighbours import find_nearest_other
from probestore.analysis.methods.projection import project
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.supervised.score_rows import Row, to_rows
from probestore.analysis.supervised.shared_settings import Seeded
from probestore.common.errors import ProbestoreError, join_names
from probestore.common.text_columns import text_array
from probestore.core.resources.language_codes import LANGUAGE_GROUPS, language_name, resolve_language
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import exact
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, GROUP, LANGUAGE, LAYER, MODEL, POOLING
from probestore.declarations.views import Clusters, LayerCurves, Summary, Umap
from probestore.store.hashing import digest_frame
from probestore.store.query import token_figures
from probestore.store.records import Group, Notes, Part, Result, Slot, StoredResult, shared_layers

_PROBE_FOLDS = 5  # The probe is cross-validated if there is no other split to train it on.
_LARGE = "large"  # The setting that marks the results of a large language group, which is clustered more cheaply.
_COPIES_IN_MEMORY = 4  # Of a layer's vectors, at the peak.
_UMAP_MESSAGE = "UMAP compiles for a minute or two before its first picture; --umap-layers limits or skips it."


@dataclass(frozen=True)
class LanguageIdentity(Seeded):
    """K-Means looks for as many clusters as there are languages. High F1 means that a layer groups sentences by
    language; low F1 with an accurate probe means that language is there, but meaning or something else dominates.
    """

    groups: list[str] = setting("groups")  # The names of the language groups to cluster.
    group: dict[str, list[str]] = setting("group")  # The user's own language groups, by name.
    umap_layers: list[int] | None = setting("umap_layers")  # None stands for all layers.

    name = "language"
    title = "Language identity"
    version = 3  # It rises when the scores change.
    fit_version = 1  # It rises when the stored UMAP pictures change.
    position = 20  # The report's sections are sorted by this.
    needs = Needs("sentence")
    dimensions = (CORPUS, GROUP, MODEL, LANGUAGE, POOLING, LAYER)
    metrics = (
        Metric(
            "f1",
            headline=True,
            baselines=("ngram_f1", "chance_f1"),
            compared=True,
            statement="the clusters match the languages with an F1 of {score}",
        ),
        Metric("ami", "AMI", headline=True),
        Metric("probe_accuracy", headline=True),
        Metric(
            "ngram_f1", "Character n-gram F1", headline=True, model_free=True, called="a count of character n-grams"
        ),
        Metric("chance_f1", headline=True, model_free=True, called="chance"),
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
        question="Do sentences fall into a cluster for each language?",
    )
    methods_text = (
        'Language identity follows Nigatu, Tonja and Kalita, "The Less the Merrier? Investigating Language '
        'Representation in Multilingual Models". '
        "K-Means was run in the original space with k set "
        "to the number of languages, and clusters were matched to languages one to one. Chance is the same clusters "
        "matched to permuted languages, and the n-gram baseline is K-Means on TF-IDF of character 1- to 3-grams. A "
        "ridge classifier gave the probe's accuracy."
    )

    def resolved(self, languages: Iterable[tuple[Slot, Sequence[str]]]) -> Self:
        """Return the analysis with the language groups that were clustered, so that the run can be repeated.

        `languages` has each result's key, whose `own` columns name the language group, with that group's languages.
        """
        members = {str(slot.own[GROUP.name]): list(codes) for slot, codes in languages}
        # A built-in language group needs only its name, unless the user redefined it.
        custom = {name: codes for name, codes in members.items() if name not in LANGUAGE_GROUPS or name in self.group}
        return replace(self, groups=list(members), group=custom)

    def runs_by_default(self, selection: Selection) -> bool:
        """Return whether some corpus has translations in two or more of the selected languages."""
        return bool(sentences.translated_languages(selection))

    def plan(self, selection: Selection) -> list[Work]:
        """Return the work for each selected corpus, model, pooling, language group and layer."""
        planned: list[Work] = []
        problems = []
        names_groups = bool(self.groups or self.group)
        selected = selection.groups(self.name, sentences.is_sentences, by_language=not names_groups)
        for groups in group_by(selected, "corpus", "model", "pooling"):
            stored_languages = list(dict.fromkeys(group.language for group in groups))
            language_groups, reasons = self._choose_language_groups(selection, stored_languages)
            problems += [f"{groups[0].model} on {groups[0].corpus}: {reason}" for reason in reasons]
            for name, languages in language_groups.items():
                members = [group for group in groups if group.language in languages]
                planned += self._plan_language_group(selection, name, members)
        # A corpus that cannot be clustered is a failure only if `--corpus` or `--data` named it, or if no other can be.
        if selection.corpus.corpus or selection.corpus.data or not planned:
            selection.failures += problems
        return planned

    def describe(self, entry: StoredResult) -> Iterator[str]:
        """Add a sentence to the report's methods if the language group was large."""
        yield from super().describe(entry)
        if _LARGE in entry.result.settings:
            yield (
                f"In a group of over {MAX_SMALL_GROUP} languages, each seed had one start and no restart, and "
                f"character n-grams were held to {NGRAM_DIMENSIONS} dimensions by a truncated SVD."
            )

    def _choose_language_groups(
        self, selection: Selection, stored_languages: list[str]
    ) -> tuple[dict[str, list[str]], list[str]]:
        """Return the languages to cluster, by the name of their group, and why any that were asked for cannot be."""
        definitions = LANGUAGE_GROUPS | self.group
        requested = [selection.repository.resolve("group", name, list(definitions)) for name in self.groups]
        if not requested:
            requested = list(self.group)
        complete = {}  # The language groups whose languages are all stored.
        for name, members in definitions.items():
            with suppress(ProbestoreError):  # Raised if one of the group's languages is not stored.
                complete[name] = [resolve_language(language, stored_languages) for language in members]

        if requested:
            incomplete = [name for name in requested if name not in complete]
            reasons = [
                f"the group {name} needs {join_names(definitions[name])}. Extract them all." for name in incomplete
            ]
            return {name: complete[name] for name in requested if name in complete}, reasons
        if complete and not selection.corpus.languages:
            return complete, []
        if len(stored_languages) < 2:
            return {}, [f"clustering needs two languages, and there is only {stored_languages[0]}. Extract another."]
        # Cluster all the selected languages, under the name of any language group that has exactly those.
        for name, members in complete.items():
            if set(members) == set(stored_languages):
                return {name: stored_languages}, []
        name = "+".join(sorted(stored_languages)) if selection.corpus.languages else "all"
        return {name: stored_languages}, []

    def _plan_language_group(self, selection: Selection, name: str, groups: list[Group]) -> Iterator[Work]:
        """Yield the work for each layer of one language group. `groups` has its languages' vectors, in every split."""
        n_languages = len({group.language for group in groups})
        shared_splits = _find_shared_splits(groups, n_languages)
        if not shared_splits:
            selection.failures.append(
                f"The languages of the group {name} share no split. Extract the same split for each."
            )
            return
        # The splits come in the order test, dev, train. The first is scored, and the probe trains on the last.
        scored = shared_splits[0]
        training = shared_splits[-1] if len(shared_splits) > 1 else None
        used_groups = list(scored.groups)
        if training:
            used_groups += training.groups
        first = scored.groups[0]
        slot = score_context.slot_of(first).without("language").at(group=name)
        method = {"seeds": self.seeds}  # The settings of K-Means that the results depend on.
        if is_large(n_languages):
            method[_LARGE] = True

        # The n-gram baseline uses no vectors. It is still stored for each model, since it leaves out the sentences to
        # which that model gave no vector.
        scored_inputs = sentences.input_fingerprints(selection, scored.groups)
        ngrams = Part(self.name, "sentences", self.version).cell(slot, scored_inputs, method)
        cluster_ngrams = Work((ngrams,), partial(self._cluster_ngrams, scored))
        memory = sum(group.rows for group in used_groups) * first.dim * 4 * _COPIES_IN_MEMORY  # 4 bytes a float32.
        settings = method | {"training": score_context.training_identity(first)}
        for layer in selection.layers(shared_layers(used_groups), first):
            result = self.scores.cell(
                slot.at(layer=layer), sentences.input_fingerprints(selection, used_groups), settings
            )
            compute = partial(self._cluster_layer, scored, training, ngrams, layer)
            yield Work((result,), compute, needs=(cluster_ngrams,), memory=memory)
            if self._wants_umap(layer, first):
                picture = Part(self.name, "umap", self.fit_version).cell(result.slot, scored_inputs)
                yield Work((picture,), partial(_project_layer, scored, layer), memory=memory, notice=_UMAP_MESSAGE)

    def _wants_umap(self, layer: int, group: Group) -> bool:
        """Return whether `umap_layers` asks for a picture of this layer."""
        if self.umap_layers is None:
            return True
        if group.depth == 1:  # A model behind a web API gives one layer, which stands for any that was named.
            return bool(self.umap_layers)
        return layer in self.umap_layers

    def _cluster_ngrams(self, scored: Sentences, root: Path, results: Sequence[Result]) -> Iterator[Output]:
        """Yield the baseline's F1, from clustering character n-grams, together with the sentences themselves."""
        table = scored.table(root)
        features = make_ngram_features(table["text"], table["language"].nunique())
        f1 = Clustering.fit(features, table["language"], scored.clusters(root, table), self.seeds).f1()
        tables = {"sentences": table.assign(split=scored.split), "ngrams": pd.DataFrame([f1.row("ngram_f1")])}
        for name, resampled in resamples.as_tables({scored.split: {"ngram_f1": f1}}).items():
            tables[f"ngram_{name}"] = resampled
        yield Output(tables, Notes(seeds=self.seeds))

    def _cluster_layer(
        self,
        scored: Sentences,
        training: Sentences | None,
        ngrams: Result,
        layer: int,
        root: Path,
        results: Sequence[Result],
    ) -> Iterator[Output]:
        """Yield one layer's scores, with its confusion table and its stray sentences. `ngrams` is the baseline's."""
        table = scored.table(root)
        features = scored.features(root, layer)
        is_constant = Scaler.fit(features, "centre").constant
        # Intervals resample sentences together with their translations, and with any document that they are in.
        resampling_ids = scored.clusters(root, table)
        predicted = _predict_languages(features, table, training, root, layer)
        features -= features.mean(0)  # Distances stay the same, and lose less to float32 rounding.
        clustering = Clustering.fit(features, table["language"], resampling_ids, self.seeds)
        strays = _find_strays(features, table, clustering)

        estimates = {"f1": clustering.f1(), "ami": clustering.ami(), "chance_f1": clustering.chance_f1()}
        if predicted is not None:
            estimates["probe_accuracy"] = metrics.share(resampling_ids, predicted == table["language"].to_numpy(object))
        if len(strays) and not is_constant:
            stray_ids = strays["id"].map(dict(zip(table["id"], resampling_ids, strict=True)))
            estimates["stray_translation_rate"] = metrics.share(stray_ids, strays["is_translation"].to_numpy())
        overall_rows = to_rows(estimates)
        overall_rows += ngrams.read(root, "ngrams").to_dict("records")
        scores = _tabulate_scores(root, overall_rows, scored, layer, clustering, is_constant)
        scores = scores.assign(split=scored.split, depth=scored.groups[0].depth - 1)

        estimates |= resamples.read_estimates(ngrams.read_stored(root), scored.split, prefix="ngram_")
        tables = {
            "confusion": clustering.confusion(),
            "strays": strays,
            **resamples.as_tables({scored.split: estimates}),
        }
        # Results can be compared in pairs only if they share these hashes: of the sentences, and of any documents.
        documents = "" if resampling_ids.equals(table["id"]) else digest_frame(resampling_ids.to_frame())
        notes = Notes(seeds=self.seeds, labels=digest_frame(table), documents=documents)
        yield self.output(results[0], scores, notes, **tables)


def _find_shared_splits(groups: Sequence[Group], n_languages: int) -> list[Sentences]:
    """Return the sentences of each split that all the languages have, in the order test, dev, train."""
    shared_splits = []
    for split in ("test", "dev", "train"):
        split_groups = tuple(group for group in groups if group.split == split)
        if len(split_groups) == n_languages:
            shared_splits.append(Sentences(split_groups))
    return shared_splits


def _tabulate_scores(
    root: Path, overall_rows: list[Row], scored: Sentences, layer: int, clustering: Clustering, is_constant: bool
) -> pd.DataFrame:
    """Return the overall rows, which carry every language's warnings, and then each language's own rows."""
    shared_warnings = []
    # Equal vectors are expected at layer 0 under a one-token pooling, such as the CLS token.
    if is_constant and not score_context.is_constant_by_design(scored.groups[0], layer):
        shared_warnings.append(score_warnings.SAME_VECTORS.of())
    if any(group.tokens.tag for group in scored.groups):  # The tokenizer put a language tag in the input.
        shared_warnings.append(score_warnings.TOLD_THE_LANGUAGE.of())

    all_warnings = list(shared_warnings)
    language_rows = []
    f1_by_language = clustering.f1_by_language()
    for group in scored.groups:
        if group.language not in f1_by_language:  # None of its sentences has a vector.
            continue
        warnings = score_context.input_warnings(root, group) + score_context.layer_warnings(
            root, group, layer, by_distance=True
        )
        all_warnings += [replace(warning, about=language_name(group.language)) for warning in warnings]
        columns = {
            "language": group.language,
            "warning": score_warnings.encode(shared_warnings + warnings),
            **score_context.training_facts(group),
        }
        language_rows.append(f1_by_language[group.language].row("language_f1", **columns))
        rate_and_count = token_figures(group.counts).get("unknown_rate")
        if rate_and_count:
            language_rows.append(exact(*rate_and_count).row("unknown_rate", **columns))

    model_kind = score_context.training_facts(scored.groups[0])["model_kind"]
    overall_columns = {"language": "", "warning": score_warnings.encode(all_warnings), "model_kind": model_kind}
    return pd.DataFrame([row | overall_columns for row in overall_rows] + language_rows)


def _predict_languages(
    features: Features, table: pd.DataFrame, training: Sentences | None, root: Path, layer: int
) -> np.ndarray | None:
    """Return the language that a linear probe predicts for each row, or None if it has nothing to train on.

    The probe never trains on a translation of a sentence that it predicts. It trains on the `training` split or,
    failing that, is cross-validated.
    """
    from sklearn.model_selection import GroupKFold

    if training is not None:
        train_table = training.table(root)
        is_new = ~train_table["id"].isin(table["id"]).to_numpy()
        if is_new.any():
            train_features = training.features(root, layer)[is_new]
            return _fit_and_predict(train_features, train_table["language"][is_new], features.copy())

    n_ids = table["id"].nunique()
    if n_ids < 2:
        return None
    predicted = np.empty(len(table), object)
    folds = GroupKFold(min(_PROBE_FOLDS, n_ids)).split(features, groups=table["id"].to_numpy())
    for train, test in folds:
        predicted[test] = _fit_and_predict(features[train], table["language"].iloc[train], features[test])
    return predicted


def _fit_and_predict(train_features: Features, languages: pd.Series, test_features: Features) -> np.ndarray:
    """Fit a ridge classifier, and return its predictions. Both arrays of features are scaled in place."""
    from sklearn.linear_model import RidgeClassifier

    scaler = Scaler.fit(train_features, "standard")
    # A penalty of one for each dimension keeps its strength alike across models.
    classifier = RidgeClassifier(alpha=train_features.shape[1])
    classifier.fit(scaler.apply(train_features), languages.to_numpy(object))
    return classifier.predict(scaler.apply(test_features))


def _find_strays(features: Features, table: pd.DataFrame, clustering: Clustering) -> pd.DataFrame:
    """Return the sentences that the first seed put in another language's cluster, each with its nearest neighbour."""
    assigned = clustering.assigned[0]
    rows = np.flatnonzero(assigned != clustering.languages)
    nearest = find_nearest_other(features, rows)
    strays = table.iloc[rows][["language", "id"]].assign(
        cluster=text_array(np.array(clustering.names)[assigned[rows]]),
        neighbour_language=table["language"].array[nearest],
        neighbour_id=table["id"].array[nearest],
    )
    return strays.assign(is_translation=strays["id"] == strays["neighbour_id"])


def _project_layer(scored: Sentences, layer: int, root: Path, results: Sequence[Result]) -> Iterator[Output]:
    """Yield each sentence's UMAP coordinates at one layer."""
    points = project(scored.features(root, layer))
    table = scored.table(root)[["language", "id"]].assign(split=scored.split, x=points[:, 0], y=points[:, 1])
    # The result with the highest `rank` counts as the best, so the best picture is that of the last layer.
    yield Output({"umap": table}, Notes(rank=layer))
