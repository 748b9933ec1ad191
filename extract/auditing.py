"""What a tokenizer makes of a corpus, and what could mislead in the corpus itself. No weights are read."""

from collections import Counter
from typing import Any

import pandas as pd

from probestore.common.errors import ProbestoreError, raise_failures
from probestore.common.messages import progress, warn
from probestore.core.resources.models import Model
from probestore.core.settings.study import Study
from probestore.declarations.declaration import Declaration
from probestore.extract.corpora.loading import Split, load_corpora
from probestore.extract.jobs.blocks import block_of, texts_of
from probestore.extract.models.loading import checkpoints, origins
from probestore.extract.models.loading.model_configs import find_length_limit
from probestore.extract.models.tokenizers.tokenizing import Tokenizing
from probestore.store.query import figure_rows, tidy, token_figures

_ROWS_AT_ONCE = {"word": 32_768, "sentence": 256}


def audit(study: Study, declaration: Declaration) -> tuple[pd.DataFrame, list[str]]:
    """Returns the figures in the long form of results, and what could not be audited."""
    splits, unavailable = load_corpora(study)
    failures = list(unavailable.values())
    if not splits:
        raise_failures(
            failures or ["There is nothing to audit. Give --task pos, ner, topic or language."], "No corpus:"
        )
    rows = [row for split in splits for row in figure_rows(declaration.name, _place(split), split.figures)]
    for model in study.chosen_models():
        if model.is_service:
            warn(f"{model.name} is a service, whose tokenizer cannot be audited.")
            continue
        try:
            rows += _tokenizer_rows(declaration.name, origins.completed(model, None, with_weights=False), splits)
        except ProbestoreError as error:
            failures.append(str(error))
    return tidy(pd.DataFrame(rows), declaration), failures


def _place(split: Split) -> dict[str, str]:
    return {"corpus": split.corpus, "language": split.language, "split": split.name, "unit": split.unit}


def _tokenizer_rows(task: str, model: Model, splits: list[Split]) -> list[dict[str, Any]]:
    config, tokenizing = checkpoints.load_config(model, None), Tokenizing(model, None)
    limit, rows = find_length_limit(model, config, tokenizing.loaded), []
    with progress(f"Auditing {model.name}", len(splits)) as advance:
        for split in splits:
            tokens = tokenizing.tokens_for(texts_of(split.table, split.unit), split.language)
            subwords = tokenizing.subwords(tokens, limit)
            counts = Counter(subwords.count_split(split.table["text"], split.unit))
            size, step = len(split.table), _ROWS_AT_ONCE[split.unit]
            for start in range(0, size, step):
                block = block_of(split.table, split.unit, slice(start, min(start + step, size)))
                counts.update(subwords.count(subwords.align(block), block))
            rows += figure_rows(task, {"model": model.name, **_place(split)}, token_figures(counts))
            advance(1)
    return rows
