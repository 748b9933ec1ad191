"""Tiny real models, built from their configurations, with tokenizers made from the bundled sample."""

from collections import Counter
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from probestore.core.resources.known_corpora import SAMPLE_FOLDER

_BERT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
# Each is a kind of tokenizer, and a configuration.
ARCHITECTURES = {
    "bert": ("wordpiece", _BERT | {"max_position_embeddings": 64}),
    "albert": ("wordpiece", _BERT | {"embedding_size": 16, "inner_group_num": 2, "max_position_embeddings": 64}),
    "xlm-roberta": ("unigram", _BERT | {"max_position_embeddings": 66}),
    "t5": ("unigram", {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2}),
    "gpt2": ("bytes", {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 256}),
    "bloom": ("bytes", {"hidden_size": 32, "n_layer": 2, "n_head": 2}),
    "llama": ("bytes", _BERT | {"max_position_embeddings": 256}),
}


@cache
def sample_sentences():
    lines = [line for path in sorted(SAMPLE_FOLDER.glob("*/*.conllu")) for line in path.read_text("utf-8").splitlines()]
    return [line.removeprefix("# text = ") for line in lines if line.startswith("# text = ")]


@cache
def tokenizer(kind):
    words = Counter(word.strip(".,?!") for sentence in sample_sentences() for word in sentence.split())
    common = [word for word, _ in words.most_common(900) if len(word) > 1]
    letters = sorted(set("".join(sample_sentences()) + "ƙụọ0123456789") - {" "})
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    if kind == "wordpiece":
        pieces = [*special, *letters, *(f"##{letter}" for letter in letters), *common]
        made = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="<unk>"))
        made.normalizer, made.pre_tokenizer = (
            normalizers.BertNormalizer(lowercase=False),
            pre_tokenizers.BertPreTokenizer(),
        )
    elif kind == "unigram":
        pieces = [*special, "▁", *letters, *(f"▁{word}" for word in common)]
        made = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
        made.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Replace("\u200b", "")])
        made.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
    else:
        made = Tokenizer(models.BPE())
        made.pre_tokenizer, made.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        trainer = trainers.BpeTrainer(
            vocab_size=900, initial_alphabet=alphabet, special_tokens=special, show_progress=False
        )
        made.train_from_iterator(sample_sentences(), trainer)
        # As with GPT-2 and Llama: no pad token, and padding on the left.
        return transformers.PreTrainedTokenizerFast(tokenizer_object=made, eos_token="</s>", padding_side="left")
    made.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)])
    names = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), special, strict=True))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=made, **names)


def build(folder, architecture="bert", seed=1, edit=None, **settings):
    kind, shape = ARCHITECTURES[architecture]
    tokens = {"vocab_size": len(tokenizer(kind)), "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(architecture, **shape | tokens | settings)
    torch.manual_seed(seed)
    network = (transformers.AutoModelForCausalLM if kind == "bytes" else transformers.AutoModel).from_config(config)
    if edit:
        with torch.no_grad():
            edit(network)
    network.save_pretrained(folder)
    tokenizer(kind).save_pretrained(folder)
    return str(folder)


def plain_states(source, ids):
    """Every layer for one input, from transformers alone: (layer, token, dim)."""
    network = _plain(source)
    with torch.no_grad():
        return torch.cat(network(input_ids=torch.tensor([ids]), output_hidden_states=True).hidden_states).numpy()


@cache
def _plain(source):
    network = transformers.AutoModel.from_pretrained(source, dtype=torch.float32).eval()
    return network.get_encoder() if network.config.is_encoder_decoder else network
