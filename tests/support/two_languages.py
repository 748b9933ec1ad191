"""A hand-built model that writes English after English and French after French, and a parallel corpus for it.

One dimension of its embeddings is -1 for English words and 1 for French ones, and its layers change nothing. Adding
the difference, which is 2 there, makes it write French. Adding three times that makes it repeat one French phrase.
"""

from pathlib import Path

import numpy as np
import torch
import transformers
from made import write
from tokenizers import Tokenizer, models, pre_tokenizers

ENGLISH, FRENCH = (
    line.split()
    for line in (
        "the children always walk with their mother through town because they would rather have something",
        "les enfants toujours marchent avec leur mère dans ville parce ils voudraient plutôt avoir quelque",
    )
)
LOOP = "pourquoi est-ce que nous sommes toujours"
_CONSTANT = 40  # In one dimension. It is so large that the final norm scales all states alike.
_WIDTH = 64


def two_language_model(folder="model", french_loops=False):
    words = ["<s>", "<unk>", *ENGLISH, *FRENCH, LOOP]
    backend = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    language = torch.tensor([0, 0] + [-1] * len(ENGLISH) + [1] * len(FRENCH) + [1.0])
    shape = {"hidden_size": _WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    network = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**shape, vocab_size=len(words), bos_token_id=0, eos_token_id=None)
    )
    with torch.no_grad():
        for name, weight in network.named_parameters():
            weight.fill_(_CONSTANT / _WIDTH**0.5 if "norm" in name else 0)
        embeddings, head = network.model.embed_tokens.weight, network.lm_head.weight
        embeddings[:, 0], embeddings[:, 1] = _CONSTANT, language
        head[:, 1] = 8 * language
        head[:2, 0] = -100 / _CONSTANT
        head[-1, :2] = torch.tensor([(0 if french_loops else -40) / _CONSTANT, 16])
    network.save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", unk_token="<unk>").save_pretrained(
        folder
    )
    return str(Path(folder).resolve())


def parallel_corpus(folder="data", **sizes):
    """Word-for-word translations. `spa` is English again, so there is nothing to steer into."""
    random = np.random.default_rng(0)
    for split, size in (sizes or {"train": 30, "dev": 20, "test": 30}).items():
        sentences = [random.integers(len(ENGLISH), size=random.integers(9, 20)) for _ in range(size)]
        for language, words in {"eng": ENGLISH, "fra": FRENCH, "spa": ENGLISH}.items():
            lines = [" ".join(words[number] for number in sentence) + "\n" for sentence in sentences]
            write(Path(folder, language, f"{split}.txt"), "".join(lines))
    return Path(folder)
