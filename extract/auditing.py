"""The `audit` command: measure how each model's tokenizer treats a corpus, and what in the corpus could mislead.

For a tokenizer it counts such things as subwords for each word, and unknown tokens. For a corpus it reports the figures
that were gathered as it was read. No weights are loaded, and nothing is stored.

Each such measurement is a *figure*: a number, not a chart. The `Study` holds the run's settings. A split's *unit* says
whether its rows are words or sentences.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError, raise_failures
from probestore.common.messages import progress, warn
from probestore.core.resources.models import Model
from probestore.core.settings.study import Study
from probestore.core.tasks.translations import match_translations, seem_unrelated
from probestore.declarations.declaration import Declaration
from probestore.extract.corpora.corpus_needs import find_corpus_needs
from probestore.extract.corpora.loading import Split, Unavailable, merge_repeated_splits
from probestore.extract.corpora.pivots import CorpusWithPivot, load_with_pivot
from probestore.extract.jobs.blocks import make_block, row_slices, sentence_texts
from probestore.extract.models.loading import checkpoints
from probestore.extract.models.loading.model_configs import find_length_limit
from probestore.extract.models.model_kinds import kind_of
from probestore.extract.models.tokenizers.alignment import Indices
from probestore.extract.models.tokenizers.tokenizing import ModelTokenizers
from probestore.store.query import figure_rows, tidy, token_figures
from probestore.store.records import Items

_ROWS_AT_ONCE = {"word": 32_768, "sentence": 256}  # By unit. This bounds the memory that tokenising takes.


def audit(study: Study, declaration: Declaration, pivot: str) -> tuple[pd.DataFrame, list[str]]:
    """Return a table with a row for each figure, and a message for each corpus or model that could not be audited.

    `declaration` is the audit analysis's description of itself. It gives the table its columns, and the name in its
    `task` column. `pivot` is the language whose translations the others' numbers of tokens are set beside.
    """
    unavailable: Unavailable = {}
    corpora = []
    for settings in study.chosen_corpora():
        needs = find_corpus_needs(study, settings, to_import=False)
        if needs is not None:
            corpora.append(load_with_pivot(study, needs, pivot, unavailable))
    splits = merge_repeated_splits([split for corpus in corpora for split in corpus.splits])
    translations = dict(_pair_with_pivots(corpora))
    failures = list(unavailable.values())
    if not splits:
        raise_failures(
            failures or ["There is nothing to audit. Give --task pos, ner, topic or language."], "No corpus:"
        )
    rows: list[dict[str, Any]] = []
    for split in splits:
        rows += figure_rows(declaration.name, _key_columns(split), split.figures)
    for model in study.chosen_models():
        kind = kind_of(model)  # What the model can do, as a checkpoint or as a web service.
        refusal = kind.refusal("audit")  # Why it cannot be audited, or "".
        if refusal:
            warn(refusal)
            continue
        try:
            # Find any base model that provides its tokenizer or configuration, as for a LoRA adapter.
            located = kind.locate(repository=None, with_weights=False)
            rows += _audit_tokenizer(declaration.name, located.model, splits, translations)
        except ProbestoreError as error:
            failures.append(str(error))
    return tidy(pd.DataFrame(rows), declaration), failures


def _pair_with_pivots(corpora: Sequence[CorpusWithPivot]) -> Iterator[tuple[Items, Split]]:
    """Yield each table that has translations in the pivot language, with the split that holds those."""
    for corpus in corpora:
        for split in corpus.splits:
            pivot = corpus.find_translations(split)
            if pivot and not seem_unrelated(split.table, pivot.table):
                yield split.items, pivot


def _key_columns(split: Split) -> dict[str, str]:
    """Return the columns that say which split a row is about."""
    return {"corpus": split.corpus, "language": split.language, "split": split.name, "unit": split.unit}


def _audit_tokenizer(
    task: str, model: Model, splits: list[Split], translations: Mapping[Items, Split]
) -> list[dict[str, Any]]:
    """Return a row for each of a tokenizer's figures on each split. `translations` has each split's pivot, if any."""
    config = checkpoints.load_config(model, None)
    tokenizing = ModelTokenizers(model, None)
    length_limit = find_length_limit(model, config, tokenizing.loaded)
    pivots = {pivot.items: pivot for pivot in translations.values()}
    splits_to_count = pivots | {split.items: split for split in splits}
    counted = {}
    with progress(f"Auditing {model.name}", len(splits_to_count)) as advance:
        for items, split in splits_to_count.items():
            counted[items] = _count_tokens(split, tokenizing, length_limit)
            advance(1)

    rows: list[dict[str, Any]] = []
    for split in splits:
        counts, lengths = counted[split.items]
        figures = token_figures(counts)
        pivot = translations.get(split.items) or pivots.get(split.items)  # A pivot is set beside itself.
        if pivot:
            own_rows, pivot_rows = match_translations(split.table, pivot.table)
            _, pivot_lengths = counted[pivot.items]
            figures["token_ratio"] = (lengths[own_rows].sum() / max(1, pivot_lengths[pivot_rows].sum()), len(own_rows))
        rows += figure_rows(task, {"model": model.name, **_key_columns(split)}, figures)
    return rows


def _count_tokens(split: Split, tokenizing: ModelTokenizers, length_limit: int) -> tuple[Counter[str], Indices]:
    """Tokenise a split as extraction would. Return the audit's counts, and the number of tokens in each text."""
    # Any tokenizer file or language tag that this text needs in place of the default.
    tokens = tokenizing.choose_tokens(sentence_texts(split.table, split.unit), split.language)
    subwords = tokenizing.make_subwords(tokens, length_limit)  # Aligns the text with its subwords.
    counts = Counter(subwords.count_split(split.table["text"], split.unit))
    lengths = []
    for block_rows in row_slices(len(split.table), _ROWS_AT_ONCE[split.unit]):
        block = make_block(split.table, split.unit, block_rows)  # These rows, with their whole sentences.
        alignment = subwords.align(block)
        counts.update(subwords.count_block(alignment, block))
        # A pair's two texts count together. The alignment has all the first texts, and then all the second ones.
        lengths.append(np.diff(alignment.sentence_edges).reshape(-1, len(block.sentences)).sum(axis=0))
    return counts, np.concatenate(lengths)
