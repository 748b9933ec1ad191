"""A model with random weights and a corpus of any size, neither of which needs a network."""

from pathlib import Path

import numpy as np
import pandas as pd


def random_model(folder: Path, texts: pd.Series, layers: int, dim: int, vocabulary: int) -> Path:
    """XLM-R's architecture, with a tokenizer that is trained on `texts`."""
    import transformers

    transformers.logging.disable_progress_bar()
    tokenizer = transformers.BertTokenizer(do_lower_case=False).train_new_from_iterator(
        texts, 2000, show_progress=False
    )
    tokenizer.model_max_length = 512
    config = transformers.XLMRobertaConfig(
        vocab_size=vocabulary,
        hidden_size=dim,
        num_hidden_layers=layers,
        num_attention_heads=dim // 64,
        intermediate_size=4 * dim,
        max_position_embeddings=514,
        pad_token_id=tokenizer.pad_token_id,
    )
    transformers.set_seed(0)
    transformers.XLMRobertaModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def random_corpus(words: pd.DataFrame, size: int) -> pd.DataFrame:
    """`size` words drawn from `words`, in sentences of about 22 that do not repeat, split 70/10/20."""
    random = np.random.default_rng(0)
    drawn = words[words["text"] != ""].sample(size, replace=True, random_state=random, ignore_index=True)
    lengths = random.integers(4, 41, size // 20 + 20)
    sentences = np.repeat(np.arange(len(lengths)), lengths)[:size]
    splits = np.array(["train", "dev", "test"])[np.searchsorted([0.7, 0.8], sentences / sentences[-1])]
    return drawn.assign(sentence=sentences, split=splits)
