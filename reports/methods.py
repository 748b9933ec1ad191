"""A methods paragraph, written from what the store recorded."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from probestore.errors import listing
from probestore.metrics import RESAMPLES
from probestore.reports.content import Section
from probestore.store.index import Index
from probestore.studies.corpora import COVERAGE_CREDIT
from probestore.studies.models import display_name

_PAPERS = (
    'The analyses follow Aduah and Meyer, "Designing and Contextualising Probes for African Languages", and '
    'Nigatu, Tonja and Kalita, "The Less the Merrier? Investigating Language Representation in Multilingual Models".'
)
_FIXED = {
    "language": "K-Means was run in the original space with k set to the number of languages, with restarts, and "
    "clusters were matched to languages one to one.",
    "mdl": "Description length is the online code of Voita and Titov (2020).",
}


def methods_section(index: Index, tasks: list[str]) -> Section:
    sentences = [*_extraction(index), *_analyses(index, tasks)]
    if set(tasks) - {"coverage", "audit"}:
        sentences.append(
            f"Intervals are 95% percentile intervals from {RESAMPLES:,} bootstrap resamples of whole sentences (for "
            "generation, of prompts), taken of the mean over seeds and paired for differences."
        )
    credits = {items.about(index.path)["credit"] or f"{items.corpus} (supplied by the user)" for items in _texts(index)}
    credits |= {entry.notes["credit"] for entry in index.cells("finetune", "predictions") if entry.notes["credit"]}
    credits |= {COVERAGE_CREDIT} if "coverage" in tasks else set()
    data = [f"Data: {'; '.join(sorted(credits))}."] if credits else []
    return Section(
        "methods", "Methods", [" ".join(sentences), *data, f"{_PAPERS} Made with probestore {version('probestore')}."]
    )


def _texts(index: Index) -> list[Any]:
    return list({group.corpus: group.items for group in index.groups()}.values())


def _extraction(index: Index) -> Iterator[str]:
    every = index.groups()
    groups = [group for group in every if not group.provenance["baseline"]]
    if not groups:
        return

    def recorded(name: str) -> str:
        return listing(value for group in groups for value in str(group.provenance.get(name, "")).split("+") if value)

    models = (f"{display_name(g.model)} ({g.identity['revision'].removeprefix('openai:')[:12]})" for g in groups)
    yield (
        f"Representations were extracted from {listing(models, 100)}, with transformers "
        f"{recorded('transformers_version')} on {recorded('device')} at {recorded('precision') or 'its own'} "
        f"precision, and stored as {listing(group.dtype for group in groups)}. Layer 0 is the embedding output."
    )
    for unit in ("word", "sentence"):
        if poolings := listing(group.pooling for group in groups if group.unit == unit):
            yield f"Pooling of subwords for {unit}s: {poolings}."
    if any(group.provenance["normalised"] for group in groups):
        yield (
            "Text was normalised to Unicode NFC for "
            + listing(g.corpus for g in groups if g.provenance["normalised"])
            + "."
        )
    kinds = {group.provenance["baseline"] for group in every}
    yield from ["A twin is the same architecture with seeded random weights."] if "twin" in kinds else []
    yield from ["The sentence baseline is an untrained, mean-pooled BiLSTM."] if "bilstm" in kinds else []


def _analyses(index: Index, tasks: list[str]) -> Iterator[str]:
    found = []
    for task in tasks:
        for entry in index.cells(task, "scores"):
            notes = entry.notes
            if "criterion" in notes:
                found.append(_probe(notes["probe"], len(notes["fits"])))
                found.append(f"For {task}, the best layer was chosen by {notes['criterion']} on dev.")
                if notes["criterion"] == "selectivity":
                    found.append("Control tasks follow Hewitt and Liang (2019), with a new random map for each seed.")
            elif task == "finetune":
                found.append(
                    "Fine-tuning ran for {epochs:g} epochs at a peak learning rate of {learning_rate:g}, with batches "
                    "of {batch_size}".format(**notes["training"])
                    + (" and frozen embeddings." if notes["training"]["freeze_embeddings"] else ".")
                )
            elif task == "generation":
                found.append(
                    "Each prompt was continued {samples} times, for up to {max_new_tokens} tokens, ".format(
                        **notes["sampling"]
                    )
                    + ("in its chat template" if notes["sampling"]["chat"] else "with no chat template")
                    + f", and languages were identified by {entry.cell.settings['identifier']}."
                )
                if entry.cell.slot["corpus"] == "built-in prompts":
                    found.append("The built-in prompts are model-written and model-translated.")
        found += [_FIXED[task]] if task in _FIXED else []
    return iter(dict.fromkeys(found))


def _probe(probe: dict[str, Any], seeds: int) -> str:
    if probe["estimator"]:
        return f"The probe {probe['name']} is the user's own estimator, averaged over {seeds} seeds."
    shape = (
        "a linear classifier" if probe["kind"] == "linear" else "a perceptron with one hidden layer of 50 ReLU units"
    )
    changes = f" with the settings {probe['parameters']}" if probe["parameters"] else ""
    return (
        f"The probe {probe['name']} is {shape} (scikit-learn's MLPClassifier){changes}, trained with Adam after "
        f"{probe['scaling']} scaling, stopped on dev with a patience of {probe['patience']} epochs, and averaged "
        f"over {seeds} seed{'s' * (seeds > 1)}."
    )
