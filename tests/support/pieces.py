"""Tiny checkpoints whose tokenizer is a SentencePiece file, and a record of the ids that models are given."""

import io
import json
from contextlib import contextmanager
from functools import cache
from itertools import pairwise

import sentencepiece
import torch
import transformers
from tiny import sample_sentences

SHAPE = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


@cache
def trained(algorithm="bpe"):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*sample_sentences(), "ọ̀rọ̀ ọkọ̀ ẹ́"]),
        model_writer=(file := io.BytesIO()),
        model_type=algorithm,
        vocab_size=900,
        character_coverage=1.0,
        minloglevel=2,
    )
    return file.getvalue()


def under_xlm_r(folder, algorithm="bpe"):
    """As AfroLM was made. Returns the ids that sentencepiece gives a text, numbered as XLM-R numbers them."""
    torch.manual_seed(0)
    config = transformers.XLMRobertaConfig(vocab_size=902, max_position_embeddings=130, **SHAPE)
    transformers.XLMRobertaModel(config).save_pretrained(folder)
    (folder / "sentencepiece.bpe.model").write_bytes(trained(algorithm))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "XLMRobertaTokenizer"}))
    processor = sentencepiece.SentencePieceProcessor(model_proto=trained(algorithm))
    return lambda text: (0, *(number + 1 if number else 3 for number in processor.encode(text)), 2)


@contextmanager
def given_ids():
    """Gathers each unpadded input of every model that runs meanwhile."""
    seen = set()

    def note(module, arguments):
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings > 500:
            rows = arguments[0].reshape(-1, arguments[0].shape[-1]).tolist()
            for row in rows:
                # In a packed row of XLM-R's, each input's </s> (2) is followed by the next one's <s> (0).
                starts = [at for at in range(1, len(row)) if row[at - 1 : at + 1] == [2, 0]]
                for start, stop in pairwise([0, *starts, len(row)]):
                    seen.add(tuple(number for number in row[start:stop] if number != module.padding_idx))

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield seen
