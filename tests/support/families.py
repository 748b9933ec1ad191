"""Tiny models of further families, which differ in how they are built, saved or run."""

import json
from pathlib import Path

import numpy as np
import torch
import transformers
from made import write
from safetensors.torch import load_file, save_file
from tiny import tokenizer

import probestore
from probestore import api

_SMALL = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 64}
DECODER = _SMALL | {"num_key_value_heads": 2, "head_dim": 16}
_T5 = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 3, "num_heads": 2}
_TOWER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
_TRANSLATOR = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 3, "attention_heads": 2, "ffn_dim": 64}.items()
}
_RELATIVE = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_biased_input": False}
# Each is the class that saves it, and its configuration.
FAMILIES = {
    "bert": ("BertForMaskedLM", _SMALL),
    "distilbert": ("DistilBertModel", {"dim": 32, "n_layers": 3, "n_heads": 2, "hidden_dim": 64}),
    "roberta": ("RobertaModel", _SMALL),
    "camembert": ("CamembertModel", _SMALL),
    "modernbert": ("ModernBertForMaskedLM", _SMALL | {"local_attention": 4, "cls_token_id": 0, "sep_token_id": 2}),
    "deberta-v1": ("DebertaModel", _SMALL | _RELATIVE),
    "deberta-v3": ("DebertaV2Model", _SMALL | _RELATIVE | {"position_buckets": 8, "share_att_key": True}),
    "deberta-with-convolution": ("DebertaV2Model", _SMALL | {"conv_kernel_size": 3}),
    "xmod": ("XmodModel", _SMALL | {"languages": ["en_XX", "sw_KE"], "default_language": "sw_KE"}),
    "fnet": ("FNetModel", {"hidden_size": 32, "num_hidden_layers": 3, "intermediate_size": 64}),
    "convbert": ("ConvBertModel", _SMALL | {"embedding_size": 32}),
    "squeezebert": ("SqueezeBertModel", _SMALL | {"embedding_size": 32}),  # It cannot run without its pooler.
    "layoutlm": ("LayoutLMModel", _SMALL),
    "xlm": ("XLMModel", {"emb_dim": 32, "n_layers": 3, "n_heads": 2, "pad_index": 1}),
    "mt5": ("MT5ForConditionalGeneration", _T5),
    "t5-encoder": ("T5EncoderModel", _T5),
    "marian": ("MarianMTModel", _TRANSLATOR | {"d_model": 32, "decoder_start_token_id": 1}),
    "m2m-100": ("M2M100ForConditionalGeneration", _TRANSLATOR | {"d_model": 32}),
    "t5gemma": ("T5GemmaForConditionalGeneration", {"encoder": DECODER, "decoder": DECODER}),
    "gpt2": ("GPT2LMHeadModel", {"n_embd": 32, "n_layer": 3, "n_head": 2}),
    "bloom": ("BloomForCausalLM", {"hidden_size": 32, "n_layer": 3, "n_head": 2}),
    "llama": ("LlamaForCausalLM", DECODER),
    "mistral": ("MistralForCausalLM", DECODER | {"sliding_window": 4}),
    "qwen2": ("Qwen2ForCausalLM", DECODER),
    "qwen3": ("Qwen3ForCausalLM", DECODER),
    "gemma": ("GemmaForCausalLM", DECODER),
    "gemma2": ("Gemma2ForCausalLM", DECODER | {"sliding_window": 4}),
    "gemma3-text": ("Gemma3ForCausalLM", DECODER | {"sliding_window": 4}),
    "gemma3": ("Gemma3ForConditionalGeneration", {"text_config": DECODER, "vision_config": _TOWER}),
    "olmo2": ("Olmo2ForCausalLM", DECODER),
    "mixtral": ("MixtralForCausalLM", DECODER | {"num_local_experts": 4}),
    "gpt-neox": ("GPTNeoXForCausalLM", _SMALL),
}
CANINE = ("CanineModel", _SMALL | {"num_hash_buckets": 512, "max_position_embeddings": 512})


def save(folder, family, edit=None, dtype=torch.float32, **settings):
    """`family` is a name in FAMILIES, or an entry like theirs."""
    name, shape = FAMILIES[family] if isinstance(family, str) else family
    kind, tokens = getattr(transformers, name), tokenizer("unigram")
    ids = {"vocab_size": len(tokens), "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    shape = {key: value | ids if isinstance(value, dict) else value for key, value in shape.items()}
    torch.manual_seed(1)
    network = kind(kind.config_class(**shape | ids | settings))
    if edit:
        with torch.no_grad():
            edit(network)
    network.to(dtype).save_pretrained(folder)
    tokens.save_pretrained(folder)
    return str(folder)


def overflow_fp16(network):
    """An edit after which the products of a decoder's second layer pass 65,504."""
    mlp = network.model.layers[1].mlp
    for product in (mlp.up_proj, mlp.down_proj):
        product.weight.mul_(3e4)


def plain(source):
    """The part of a saved model that reads text, from transformers alone."""
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(source).architectures[0])
    network = kind.from_pretrained(source, dtype=torch.float32).eval()
    return network.get_encoder() if network.config.is_encoder_decoder else network


def first_pooled(network):
    """A decoder's start token is in no mean. One is known by the last token's having no effect on the first."""
    with torch.no_grad():
        outputs = (network(input_ids=torch.tensor([[0, 5, last]]), output_hidden_states=True) for last in (6, 7))
        return int(torch.allclose(*(output.hidden_states[-1][0, 0] for output in outputs), atol=1e-7))


def mean_states(network, sentences):
    """(layer, sentence, dim), each sentence run alone."""
    start = first_pooled(network)
    with torch.no_grad():
        inputs = (torch.tensor([tokenizer("unigram").encode(text)]) for text in sentences)
        states = [torch.cat(network(input_ids=ids, output_hidden_states=True).hidden_states) for ids in inputs]
    return torch.stack([layers[:, start:].mean(1) for layers in states], 1).numpy()


SENTENCES = ["Habari ya asubuhi rafiki yangu mpendwa sana leo", "Ina zuwa", "Watoto wanacheza nje ya nyumba", "na"]


def stored_means(source, store="features", sentences=SENTENCES, **settings):
    """Extract, and give the model's (layer, sentence, dim) and then any twin's."""
    write(Path("swa", "test.txt"), "\n".join(sentences) + "\n")
    given = {"data": "swa", "tasks": ["language"], "poolings": ["mean"], "precision": "fp32", "store": store}
    names = api.extract(models=[source], **given | settings)["model"].unique()
    opened = probestore.open_store(store)
    return [opened.sentences(model=name, pooling="mean").to_numpy() for name in names if "bilstm" not in name]


def assert_close(stored, expected, share=1e-3):
    """Storing as float16 moves a value by up to 5e-4 of itself."""
    assert stored.shape == expected.shape
    assert (np.abs(stored - expected).max(-1) <= share * np.abs(expected).max(-1)).all()


def edit_checkpoint(source, weights=lambda found: {}, **settings):
    file, config = Path(source, "model.safetensors"), Path(source, "config.json")
    found = {name: tensor.clone() for name, tensor in load_file(file).items()}
    save_file(found | weights(found), file)
    config.write_text(json.dumps(json.loads(config.read_text()) | settings))
    return source


def as_fp8(found):
    changed = {}
    for name in (name for name in found if name.endswith("proj.weight")):
        scale = found[name].abs().max() / 448
        changed |= {name: (found[name] / scale).to(torch.float8_e4m3fn), f"{name}_scale_inv": scale.view(1, 1)}
    return changed


FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [32, 32]}
