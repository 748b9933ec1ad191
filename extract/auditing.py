"""The `audit` command: measure how each model's tokenizer treats a corpus, and what in the corpus could mislead.

For a tokenizer it counts such things as subwords for each word, and unknown tokens. For a corpus it reports the figures
that were gathered as it was read. No weights are loaded, and nothing is stored.

Each such measurement is a *figure*: a number, not a chart. The `Study` holds the run's settings. A split's *unit* says
whether its rows are words or sentences.
"""

from collections import Counter
from typing import Any

import pandas as pd

from probestore.common.errors import ProbestoreError, raise_failures
from probestore.common.messages import progress, warn
from probestore.core.resources.models import Model
from probestore.core.settings.study import Study
from probestore.declarations.declaration import Declaration
from probestore.extract.corpora.loading import Split, load_corpora
from probestore.extract.jobs.blocks import make_block, row_slices, sentence_texts
from probestore.extract.models.loading import checkpoints
from probestore.extract.models.loading.model_configs import find_length_limit
from probestore.extract.models.model_kinds import kind_of
from probestore.extract.models.tokenizers.tokenizing import ModelTokenizers
from probestore.store.query import figure_rows, tidy, token_figures

_ROWS_AT_ONCE = {"word": 32_768, "sentence": 256}  # By unit. This bounds the memory that tokenising takes.


def audit(study: Study, declaration: Declaration) -> tuple[pd.DataFrame, list[str]]:
    """Return a table with a row for each figure, and a message for each corpus or model that could not be audited.

    `declaration` is the audit analysis's description of itself. It gives the table its columns, and the name in its
    `task` column.
    """
    splits, unavailable = load_corpora(study)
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
            rows += _audit_tokenizer(declaration.name, located.model, splits)
        except ProbestoreError as error:
            failures.append(str(error))
    return tidy(pd.DataFrame(rows), declaration), failures


def _key_columns(split: Split) -> dict[str, str]:
    """Return the columns that say which split a row is about."""
    return {"corpus": split.corpus, "language": split.language, "split": split.name, "unit": split.unit}


def _audit_tokenizer(task: str, model: Model, splits: list[Split]) -> list[dict[str, Any]]:
    """Tokenise each split as extraction would, and return a row for each of the tokenizer's figures on it."""
    config = checkpoints.load_config(model, None)
    tokenizing = ModelTokenizers(model, None)
    length_limit = find_length_limit(model, config, tokenizing.loaded)
    rows: list[dict[str, Any]] = []
    with progress(f"Auditing {model.name}", len(splits)) as advance:
        for split in splits:
            # Any tokenizer file or language tag that this text needs in place of the default.
            tokens = tokenizing.choose_tokens(sentence_texts(split.table, split.unit), split.language)
            subwords = tokenizing.make_subwords(tokens, length_limit)  # Aligns the text with its subwords.
            counts = Counter(subwords.count_split(split.table["text"], split.unit))
            for block_rows in row_slices(len(split.table), _ROWS_AT_ONCE[split.unit]):
                block = make_block(split.table, split.unit, block_rows)  # These rows, with their whole sentences.
                counts.update(subwords.count_block(subwords.align(block), block))
            rows += figure_rows(task, {"model": model.name, **_key_columns(split)}, token_figures(counts))
            advance(1)
    return rows
