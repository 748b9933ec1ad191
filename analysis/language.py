"""Language identity: does a layer group sentences by their language?"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from probestore import metrics
from probestore.analysis import context, parallel
from probestore.analysis.clustering import Clustering
from probestore.analysis.parallel import Sentences
from probestore.analysis.probes import Features, Scaler
from probestore.analysis.projection import project_cells
from probestore.analysis.selection import Selection, by
from probestore.analysis.work import Output, Work
from probestore.errors import ProbestoreError, listing
from probestore.metrics import Estimate
from probestore.store.cells import Cell
from probestore.store.figures import ratios
from probestore.store.groups import Group
from probestore.studies.languages import GROUPS, display_name, resolve_language

_FOLDS = 5
_STRAYS_AT_ONCE = 256


def plan(selection: Selection) -> list[Work]:
    study, reasons = selection.study, []
    planned: list[Work] = []
    found = selection.groups("language", parallel.is_sentences, by_language=not (study.groups or study.group))
    for groups in by(found, "corpus", "model", "pooling"):
        present = list(dict.fromkeys(group.language for group in groups))
        chosen, missing = _language_groups(selection, present)
        reasons += [f"{groups[0].model} on {groups[0].corpus}: {reason}" for reason in missing]
        for name, languages in chosen.items():
            planned += _plan_group(selection, name, [group for group in groups if group.language in languages])
    if selection.corpus.corpus or selection.corpus.data or not planned:
        selection.failures += reasons
    return planned


def _language_groups(selection: Selection, present: list[str]) -> tuple[dict[str, list[str]], list[str]]:
    """The groups to cluster, and why any that were asked for cannot be."""
    study = selection.study
    declared = GROUPS | study.group
    asked = [selection.index.resolve("group", name, list(declared)) for name in study.groups] or list(study.group)
    complete, missing = {}, []
    for name in asked or ([] if selection.corpus.languages else declared):
        try:
            complete[name] = [resolve_language(language, present) for language in declared[name]]
        except ProbestoreError:
            missing += [f"the group {name} needs {listing(declared[name])}. Extract them all."] if asked else []
    if asked or complete:
        return complete, missing
    if len(present) < 2:
        return {}, [f"clustering needs two languages, and there is only {present[0]}. Extract another."]
    for name, members in GROUPS.items():
        with suppress(ProbestoreError):
            if {resolve_language(language, present) for language in members} == set(present):
                return {name: present}, []
    return {"+".join(sorted(present)) if selection.corpus.languages else "all": present}, []


def _plan_group(selection: Selection, name: str, groups: list[Group]) -> Iterator[Work]:
    languages = {group.language for group in groups}
    splits = {same[0].split: Sentences(tuple(same)) for same in by(groups, "split") if len(same) == len(languages)}
    if not splits:
        selection.failures.append(f"The languages of the group {name} share no split. Extract the same split for each.")
        return
    scored = next(splits[split] for split in ("test", "dev", "train") if split in splits)
    training = next((splits[split] for split in ("train", "dev") if split in splits and split != scored.split), None)
    used = [*scored.groups, *(training.groups if training else ())]
    first, seeds, umap_layers = scored.groups[0], selection.study.seeds, selection.study.umap_layers
    place = {"corpus": first.corpus, "group": name, "model": first.model}
    # The n-grams need no model, but take their sentences from one, whose empty rows are left out.
    sentence_inputs = parallel.inputs(selection, scored.groups)
    ngrams = Cell("language", "sentences", place | {"pooling": first.pooling}, sentence_inputs, {"seeds": seeds})
    needs = (Work((ngrams,), partial(_cluster_ngrams, scored)),)
    memory = sum(group.rows for group in used) * first.dim * 4 * 4
    settings = {"seeds": seeds, "training": context.training_identity(first)}
    for layer in selection.layers(sorted(set.intersection(*(set(group.layers) for group in used))), first):
        slot = place | {"pooling": first.pooling, "layer": layer}
        cell = Cell("language", "scores", slot, parallel.inputs(selection, used), settings)
        yield Work((cell,), partial(_cluster, scored, training, ngrams), needs, memory)
        if umap_layers is None or layer in umap_layers or (umap_layers and first.depth == 1):
            yield Work(
                (Cell("language", "umap", slot, sentence_inputs),), partial(project_cells, scored), memory=memory
            )


def _cluster_ngrams(sentences: Sentences, root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    table = sentences.table(root)
    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), dtype=np.float32).fit_transform(table["text"])
    f1 = Clustering.fit(features, table, cells[0].settings["seeds"]).f1()
    yield {"sentences": table.assign(split=sentences.split), "ngrams": pd.DataFrame([f1.row("ngram_f1")])}, {}


def _supervised(
    features: Features, table: pd.DataFrame, training: tuple[Features, pd.DataFrame] | None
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
    return metrics.share(table["id"], predicted == table["language"].to_numpy(object))


def _strays(features: Features, table: pd.DataFrame, clustering: Clustering) -> pd.DataFrame:
    """Sentences in another language's cluster under the first seed, each with its nearest neighbour."""
    rows = np.flatnonzero(clustering.assigned[0] != clustering.languages)
    squares, nearest = np.einsum("ij,ij->i", features, features), np.empty(len(rows), np.intp)
    for at in range(0, len(rows), _STRAYS_AT_ONCE):
        run = rows[at : at + _STRAYS_AT_ONCE]
        distances = squares - 2 * features[run] @ features.T
        distances[np.arange(len(run)), run] = np.inf
        nearest[at : at + len(run)] = distances.argmin(1)
    strays = table.iloc[rows][["language", "id"]].assign(
        cluster=pd.array(np.array(clustering.names)[clustering.assigned[0][rows]], "str"),
        neighbour_language=table["language"].array[nearest],
        neighbour_id=table["id"].array[nearest],
    )
    return strays.assign(is_translation=strays["id"] == strays["neighbour_id"])


def _cluster(
    scored: Sentences, training: Sentences | None, ngrams: Cell, root: Path, cells: Sequence[Cell]
) -> Iterator[Output]:
    layer, seeds = cells[0].slot["layer"], cells[0].settings["seeds"]
    table, features = scored.table(root), scored.features(root, layer)
    constant = Scaler.fit(features, "centre").constant
    overall: dict[str, Estimate | None] = {
        "probe_accuracy": _supervised(
            features, table, (training.features(root, layer), training.table(root)) if training else None
        )
    }
    features -= features.mean(0)  # Moves no distance, and keeps float32 exact enough.
    clustering = Clustering.fit(features, table, seeds)
    strays = _strays(features, table, clustering)
    overall = {"f1": clustering.f1(), "ami": clustering.ami(), "chance_f1": clustering.chance(), **overall}
    if len(strays) and not constant:
        overall["stray_translation_rate"] = metrics.share(strays["id"], strays["is_translation"].to_numpy())
    flag = "all vectors at this layer are the same" if constant else ""
    rows, warnings, by_language = [], [flag], clustering.f1_by_language()
    for group in (group for group in scored.groups if group.language in by_language):
        own = context.input_warnings(root, group)
        warnings += [f"{display_name(group.language)}: {warning}" for warning in own]
        place = {"language": group.language, "warning": context.joined([flag, *own]), **context.training_facts(group)}
        rows.append(by_language[group.language].row("language_f1", **place))
        if unknown := ratios(group.counts).get("unknown_rate"):
            rows.append(metrics.exact(*unknown).row("unknown_rate", **place))
    summary = [estimate.row(name) for name, estimate in overall.items() if estimate] + ngrams.read(
        root, "ngrams"
    ).to_dict("records")
    first = scored.groups[0]
    shared = {
        "language": "",
        "warning": context.joined(warnings),
        "model_kind": context.training_facts(first)["model_kind"],
    }
    scores = pd.DataFrame([row | shared for row in summary] + rows).assign(
        split=scored.split, depth=first.depth - 1, seeds=seeds
    )
    # Clustering has no dev score to choose on, so the last layer stands.
    yield (
        {"scores": scores, "confusion": clustering.confusion(), "strays": strays},
        {"split": scored.split, "rank": layer},
    )
