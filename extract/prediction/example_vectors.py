"""Run a stored model on new text as far as one layer, and give a vector for each thing that a probe is to label.

Such an *example* is a word, a sentence, a mention or an arc, as the task's unit says. A *group* is the stored vectors
that the probe was trained on. The new ones are made in the same way: with the same weights, pooling, normalisation,
precision and rounding. A *block* is the rows that the model runs together.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError
from probestore.core.resources.models import Model
from probestore.core.settings.study import Study
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.units import Features
from probestore.extract.embedding import round_like_stored
from probestore.extract.jobs import blocks, samples
from probestore.extract.jobs.planner import Planner
from probestore.extract.models.encoder import Encoder, VectorRequest
from probestore.extract.prediction.new_text import TextPart
from probestore.store.records import AS_WRITTEN, CONTEXT_COLUMNS, Group, Tokens, word_types
from probestore.store.repository import Repository


@dataclass(frozen=True)
class Batch:
    """The examples of some whole sentences."""

    examples: pd.DataFrame  # `sentence` (its number in the whole input), `text`, and the input's other columns.
    features: Features  # Zeros for an example that gave no token.
    sentences_done: int  # The number of the input's sentences up to the end of this batch.
    share: float  # How much of the whole input it is, from 0 to 1.


class ExampleVectors:
    """Gives the vectors that a probe of `task` at this `layer` of `group` takes. Raise if the model is another one."""

    def __init__(
        self, study: Study, repository: Repository, model: Model, task: Task, group: Group, layer: int
    ) -> None:
        self._study = study
        self._task = task
        self._group = group
        self._request = VectorRequest([group.pooling], [layer], "float32")
        self._extractors = Planner(repository, study, splits=[], temporary=False).extractors(model)
        self._encoder: Encoder | None = None
        self._tokens = Tokens()
        weights = self._extractors.model.weights
        if weights and weights != group.weights:
            difference = weights.kind.describe_difference(weights, repository.weights_of(model.name)[:1])
            raise ProbestoreError(
                f"{model.name} now has other {difference} than when this probe's vectors were stored, so its labels "
                f"would be wrong. Give that model with --model {model.name}=PATH, and any facts about it with --study."
            )

    def compute(self, parts: Iterator[TextPart], sentences_to_skip: int = 0) -> Iterator[Batch]:
        """Yield the examples of the whole input in order, from the sentence after `sentences_to_skip`."""
        sentences_before = 0
        for part in parts:
            rows = part.rows.assign(sentence=part.rows["sentence"] + sentences_before)
            sentences_before = int(rows["sentence"].iloc[-1]) + 1
            first_row = int(np.searchsorted(rows["sentence"], sentences_to_skip))
            if first_row == len(rows):
                continue
            remaining = rows.iloc[first_row:].reset_index(drop=True)
            shown = part.shown.iloc[first_row:].reset_index(drop=True)
            for span, vectors, is_empty in self._run_whole_sentences(remaining):
                examples, features = self._make_examples(remaining.iloc[span], shown.iloc[span], vectors, is_empty)
                sentences_done = int(remaining["sentence"].iloc[span.stop - 1]) + 1
                yield Batch(examples, features, sentences_done, part.share * len(vectors) / len(rows))

    def _run_whole_sentences(self, rows: pd.DataFrame) -> Iterator[tuple[slice, Features, NDArray[np.bool_]]]:
        """Yield some rows at a time, with their vectors and whether each gave no token.

        The blocks are those that `extract` would run. A sentence that straddles two of them waits for the second.
        """
        unit = self._group.table_unit
        if self._group.provenance.normalised:
            text_columns = [name for name in ("text", AS_WRITTEN, *CONTEXT_COLUMNS) if name in rows]
            rows = rows.assign(**{name: word_types(rows, name) for name in text_columns})
        encoder = self._prepare_encoder(rows)
        sentences = rows["sentence"].to_numpy()
        vectors = np.empty((0, self._group.dim), np.float32)
        is_empty = np.empty(0, bool)
        start = 0
        for block in blocks.row_slices(len(rows), self._extractors.model.block_rows(unit)):
            prepared = encoder.prepare(blocks.make_block(rows, unit, block))
            (output,) = samples.run_blocks(
                encoder, [prepared], [block.stop - block.start], self._request, lambda _: None
            )
            values = output.values[0]  # There is one pooling, and one layer.
            round_like_stored(values, self._group.dtype == "float16", self._group.model)
            vectors = np.concatenate([vectors, values[0]])
            is_empty = np.concatenate([is_empty, ~output.has_token])
            stop = len(rows) if block.stop == len(rows) else int(np.searchsorted(sentences, sentences[block.stop]))
            if stop > start:
                yield slice(start, stop), vectors[: stop - start], is_empty[: stop - start]
                vectors = vectors[stop - start :]
                is_empty = is_empty[stop - start :]
                start = stop

    def _prepare_encoder(self, rows: pd.DataFrame) -> Encoder:
        """Load the model as far as the probe's layer, if that has not been done, and get it ready for some rows."""
        unit = self._group.table_unit
        if not self._tokens.file:  # The checkpoint's own tokenizer file, once it is needed, is right for any text.
            self._tokens = self._extractors.tokens_for(blocks.sentence_texts(rows, unit), self._group.language)
        if self._encoder is None:
            self._encoder = self._extractors.model.load(self._request.layers[0], self._choose_precision())
        self._encoder.start_split(rows, unit, self._tokens)
        return self._encoder

    def _choose_precision(self) -> str:
        """Return the precision that the user named, or else that of the stored vectors if it is fast here, or fp32."""
        stored = self._group.provenance.precision
        if self._study.precision != "auto":
            return self._study.precision
        if stored not in ("bf16", "fp16"):
            return "fp32"
        from probestore.extract.models import hardware  # It loads torch, which a service does not need.

        return (
            stored if stored in hardware.list_narrow_precisions(hardware.choose_device(self._study.device)) else "fp32"
        )

    def _make_examples(
        self, rows: pd.DataFrame, shown: pd.DataFrame, vectors: Features, is_empty: NDArray[np.bool_]
    ) -> tuple[pd.DataFrame, Features]:
        """Return the examples that some whole sentences hold, and a vector for each."""
        unit = self._task.unit
        rows = rows.reset_index(drop=True)
        # A unit makes an example of each row that has a label, or of each span that its labels mark.
        labels = rows[self._task.column] if unit.reads_entity_tags else pd.Series("?", rows.index)
        examples = unit.examples(rows, labels, is_empty)
        usable = examples[~examples["empty"]]
        features = np.zeros((len(examples), unit.width * vectors.shape[1]), np.float32)
        features[usable.index] = unit.features(usable, vectors.__getitem__, np.flatnonzero(is_empty).tolist())
        described = examples.filter(["sentence", "text", *CONTEXT_COLUMNS, *unit.shown])
        return described.join(shown.iloc[examples["row"]].reset_index(drop=True), rsuffix="_input"), features
