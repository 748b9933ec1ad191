"""The `embed` call: run one model on a user's new text, and return its hidden states. Nothing is written.

The vectors are made as the stored ones were, with the same revision, tokenisation, pooling (how subwords become one
vector) and rounding. So a probe that was fitted on the stored vectors can be applied to them.

The *store* is the folder of vectors and results, and a `Repository` reads it. A *group* there is one model's vectors
for one split. The `Study` holds the call's settings. A *unit* is what gets a vector: a word or a sentence.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import progress, warn
from probestore.common.spellings import to_plain_python
from probestore.core.resources.models import Model
from probestore.core.settings.study import Study
from probestore.core.tasks.units import POOLINGS
from probestore.extract.corpora.text_files import MAX_TEXT_CHARACTERS
from probestore.extract.jobs import blocks, fp32_reasons, samples
from probestore.extract.jobs.planner import Planner
from probestore.extract.jobs.samples import SENTENCES_PER_SAMPLE, Sample
from probestore.extract.models.encoder import Encoder, VectorRequest
from probestore.extract.models.extractor import Extractor
from probestore.extract.models.model_kinds import kind_of
from probestore.extract.models.runtime import precision
from probestore.extract.models.stored_choice import choose_model, refuse_unnamed_service
from probestore.store.query import labelled_array, usual_pooling
from probestore.store.records import word_types
from probestore.store.repository import Repository

# A sample is the few sentences on which a 16-bit type is checked against fp32. For up to this many samples' worth of
# text, running all of it in fp32 is quicker than that check.
_SAMPLES_TO_RUN_IN_FP32 = 4


def embed(study: Study, repository: Repository, texts: Any) -> xr.DataArray:
    """Return the vectors of `texts`, of the shape (layer, word or sentence, dim).

    Strings give sentence vectors, and lists of words give word vectors. The store need not exist.
    """
    unit, table = read_texts(texts)
    if len(study.languages) > 1 or len(study.poolings) > 1 or not set(study.poolings) <= set(POOLINGS[unit]):
        raise ProbestoreError(f"Give at most one language, and one pooling for {unit}s: {join_names(POOLINGS[unit])}.")
    repository = repository.freeze()  # From here on, it shows the store as it is now.
    model = choose_model(study, repository)
    refuse_unnamed_service(model, study.models)
    kind = kind_of(model)  # What the model can do, as a checkpoint or as a web service.
    kind.require_command("embed")
    kind.require_any_unit([unit], "Give each text as one string.")
    extractors = Planner(repository, study, splits=[], temporary=False).extractors(model)
    extractor = extractors.model  # Describes and loads the model itself, not its copy with random weights.
    stored_versions = repository.weights_of(model.name)  # The weights stored under this name, the current first.
    if stored_versions and extractor.weights != stored_versions[0]:
        warn(
            f"{repository} has other weights, tokenizer options or another template under the name {model.name}, so "
            "its probes may not fit."
        )
    if study.normalise or _was_normalised(model, repository):
        table = table.assign(text=word_types(table))  # The text in Unicode NFC.

    language = study.languages[0] if study.languages else ""
    layers = extractor.layers(study)
    # Any tokenizer file or language tag that this text needs in place of the default.
    tokens = extractors.tokens_for(blocks.sentence_texts(table, unit), language)
    # The pooling that a query of the store gets by default. It depends on whether the model is causal (`decoder`).
    pooling = usual_pooling(extractor.poolings(unit, study), unit, extractor.model_info.decoder)
    request = VectorRequest([pooling], layers, "float32")
    encoder = extractor.load(layers[-1], precision.starting_precision(study.precision))
    has_many_texts = table["sentence"].nunique() > _SAMPLES_TO_RUN_IN_FP32 * SENTENCES_PER_SAMPLE[unit]
    if study.precision == "auto" and has_many_texts:
        _choose_precision(extractor, encoder, samples.take_sample(table, unit, tokens), request, repository)
    encoder.start_split(table, unit, tokens)
    values, is_empty = _encode(extractor, encoder, table, unit, request)
    round_like_stored(values, unit == "word", model.name)
    attributes = {"model": model.name, "language": language, "pooling": pooling}
    return labelled_array(values, unit, layers, table.assign(empty=is_empty), attributes)


def read_texts(texts: Any) -> tuple[str, pd.DataFrame]:
    """Return the unit, `word` or `sentence`, and a table of those, with the columns `sentence` and `text`."""
    items = _as_python_list(texts)
    if _is_list_of_strings(items):
        unit = "sentence"
        rows = [(number, text.strip()) for number, text in enumerate(items)]
    elif items and all(map(_is_list_of_strings, items)):
        unit = "word"
        rows = []
        for number, words in enumerate(items):
            rows += [(number, word.strip()) for word in words]
    else:
        raise ProbestoreError(
            'Give texts, as ["Habari za asubuhi"], or the words of each, as [["Habari", "za", "asubuhi"]].'
        )
    table = pd.DataFrame(rows, columns=["sentence", "text"])
    characters_by_sentence = table["text"].str.len().groupby(table["sentence"]).sum()
    if characters_by_sentence.max() > MAX_TEXT_CHARACTERS:
        raise ProbestoreError(f"A text is over the limit of {MAX_TEXT_CHARACTERS:,} characters. Divide it.")
    return unit, table


def _is_list_of_strings(value: Any) -> bool:
    """Return whether a value is a list of one or more strings."""
    return isinstance(value, list) and bool(value) and all(isinstance(item, str) for item in value)


def _as_python_list(texts: Any) -> list[Any]:
    """Convert one text, or any sequence such as a column of pandas, xarray or datasets, to plain lists and strings.

    Anything else, a whole table included, gives an empty list.
    """
    if isinstance(texts, str):
        return [texts]
    if isinstance(texts, pd.DataFrame | Mapping) or not isinstance(texts, Iterable):
        return []
    if hasattr(texts, "to_numpy"):
        texts = texts.to_numpy()
    return to_plain_python(list(texts))


def _was_normalised(model: Model, repository: Repository) -> bool:
    """Return whether the store has vectors of this model, and all their text was normalised to Unicode NFC."""
    groups = [group for group in repository.groups() if group.model == model.name]
    return bool(groups) and all(group.provenance.normalised for group in groups)


def _choose_precision(
    extractor: Extractor, encoder: Encoder, sample: Sample, request: VectorRequest, repository: Repository
) -> None:
    """Change the encoder, which runs the model, to the fastest precision that agrees with fp32 on the sample."""
    candidates = encoder.list_narrow_precisions()  # The fast 16-bit types, or None if there is nothing to choose.
    if candidates is None or extractor.weights is None:
        return
    weights_by_name = repository.versions.current_models | {extractor.name: extractor.weights}
    # Why 16 bits would blur a comparison with a nearly equal model, such as its next checkpoint, or "".
    fp32_because = fp32_reasons.why_fp32(extractor.name, weights_by_name)
    # With `is_trial`, an overflow stays in the vectors, and does not make the encoder retry in a wider type.
    checks = {"these texts": partial(samples.named_matrices, encoder, [sample], replace(request, is_trial=True))}
    chosen = precision.choose_precisions(extractor.name, candidates, encoder.set_precision, checks, fp32_because)
    encoder.set_precision(chosen["these texts"])


def _encode(
    extractor: Extractor, encoder: Encoder, table: pd.DataFrame, unit: str, request: VectorRequest
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return the vectors, of the shape (layer, row, dim), and for each row whether it gave no token."""
    values = np.empty((len(request.layers), len(table), encoder.dim), np.float32)
    is_empty = np.zeros(len(table), bool)
    slices = blocks.row_slices(len(table), extractor.block_rows(unit))
    with progress(f"Embedding with {extractor.name}", len(slices)) as advance:
        for rows in slices:
            prepared = encoder.prepare(blocks.make_block(table, unit, rows))
            (vectors,) = samples.run_blocks(encoder, [prepared], [rows.stop - rows.start], request, advance)
            values[:, rows] = vectors.values[0]  # There is one pooling.
            is_empty[rows] = ~vectors.has_token
    return values, is_empty


def round_like_stored(values: NDArray[np.float32], as_float16: bool, model_name: str) -> None:
    """Raise for inf or NaN. If the store keeps such vectors `as_float16` and these fit it, round them in place."""
    if not np.isfinite(values).all():
        raise ProbestoreError(f"{model_name} gave inf or NaN. Check its weights.")
    if as_float16 and np.abs(values).max() <= np.finfo(np.float16).max:
        for layer in values:
            layer[:] = layer.astype(np.float16)
