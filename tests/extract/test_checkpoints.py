"""Checkpoints run as they were trained, or are refused with the true reason."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from families import DECODER, FAMILIES, SENTENCES, assert_close, mean_states, plain, save, stored_means
from safetensors.torch import load_file, save_file
from tiny import tokenizer

from probestore import ProbestoreError


def rewrite_weights(source, change):
    file = Path(source, "model.safetensors")
    save_file(change({name: weights.clone() for name, weights in load_file(file).items()}), file, {"format": "pt"})
    return source


def configure(source, **settings):
    file = Path(source, "config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))
    return source


@pytest.mark.parametrize(
    ("family", "name", "reason"),
    [
        ("bert", "bert.encoder.layer.1.output.adapters.xho.adapter_up.weight", "a bottleneck adapter's"),
        ("bert", "bert.encoder.layer.0.attention.self.distance_embedding.weight", "cannot run `relative_key`"),
        ("roberta", "encoder.layer.2.output.gate.weight", "A roberta layer has no place for them"),
        ("llama", "model.layers.0.self_attn.q_proj.bias", "A llama layer has no place for them"),
    ],
)
def test_a_weight_with_no_place_in_a_layer_that_runs_is_refused(family, name, reason):
    source = rewrite_weights(save(Path("model"), family), lambda old: old | {name: torch.ones(32)})
    with pytest.raises(ProbestoreError, match=f"would be ignored .*{name}.*{reason}"):
        stored_means(source)
    assert not list(Path().glob("features/vectors/**/0"))


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("bert", "my_head.weight"),
        ("gpt2", "transformer.h.0.attn.masked_bias"),
        ("llama", "model.layers.0.self_attn.rotary_emb.inv_freq"),
        ("llama", "model.layers.2.self_attn.q_proj.bias"),  # That layer does not run.
    ],
)
def test_a_weight_that_no_vector_passes_through_is_let_be(family, name):
    source = save(Path("model"), family)
    expected = mean_states(plain(source), SENTENCES)[:2]
    rewrite_weights(source, lambda old: old | {name: torch.ones(32)})
    assert_close(*stored_means(source, layers="0-1"), expected)


@pytest.mark.slow
@pytest.mark.parametrize("max_memory", [None, "40kB"])
@pytest.mark.parametrize("prefix", ["_orig_mod.", "module.", "module._orig_mod."])
def test_the_names_that_compiling_and_parallel_training_add_are_dropped(prefix, max_memory):
    source = save(Path("model"), "bert")
    expected = mean_states(plain(source), SENTENCES)
    rewrite_weights(source, lambda old: {prefix + name: weights for name, weights in old.items()})
    assert_close(*stored_means(source, max_memory=max_memory), expected)


@pytest.mark.parametrize("family", ["bert", "gpt-neox"])
@pytest.mark.parametrize("setting", [{"return_dict": False}, {"attn_implementation": "kernels-community/flash-attn"}])
def test_settings_that_change_no_vector_are_overruled(family, setting):
    source = save(Path("model"), family)
    expected = mean_states(plain(source), SENTENCES)
    assert_close(*stored_means(configure(source, **setting)), expected)


def states_between_layers(source):
    """Each sentence's mean of what enters each layer, and of what leaves the last: (layer, sentence, dim)."""
    network, found = plain(source), []
    layers = max((part for part in network.modules() if isinstance(part, torch.nn.ModuleList)), key=len)
    for layer in layers:
        layer.register_forward_pre_hook(lambda _, inputs: found.append(inputs[0]))
    layers[-1].register_forward_hook(lambda _, inputs, output: found.append(output))
    for text in SENTENCES:
        with torch.no_grad():
            network(input_ids=torch.tensor([tokenizer("unigram").encode(text)]))
    means = [(state[0] if isinstance(state, tuple) else state)[0, 1:].mean(0).numpy() for state in found]
    return np.reshape(means, (len(SENTENCES), len(layers) + 1, -1)).swapaxes(0, 1)


@pytest.mark.parametrize("name", ["MambaForCausalLM", "FalconMambaForCausalLM", "RwkvForCausalLM"])
def test_layer_0_enters_the_first_block_where_a_model_lists_its_states_otherwise(name):
    source = save(Path("model"), (name, {"hidden_size": 32, "num_hidden_layers": 3, "state_size": 4}))
    (stored,) = stored_means(source)
    assert len(stored) == 4
    assert_close(stored[:3], states_between_layers(source)[:3])


@pytest.mark.parametrize("layers", [None, "0-1"])
def test_a_last_layer_is_taken_before_it_is_narrowed(layers):
    shape = FAMILIES["bert"][1] | {"word_embed_proj_dim": 16, "ffn_dim": 48, "do_layer_norm_before": False}
    source = save(Path("model"), ("OPTForCausalLM", shape))
    assert_close(*stored_means(source, layers=layers), states_between_layers(source)[: 2 if layers else 4])


def test_a_model_in_a_subfolder_is_pointed_to():
    inner = save(Path("model", "0_Transformer"), "bert")
    Path("model", "config.json").write_text('{"__version__": "0.3.2"}')
    with pytest.raises(ProbestoreError, match=r"holds no model itself\. .*0_Transformer"):
        stored_means("./model")
    assert_close(*stored_means(inner), mean_states(plain(inner), SENTENCES))


def other_weights():
    return plain(save(Path("other"), ("LlamaForCausalLM", DECODER), initializer_range=0.1))


def test_newer_shards_beside_an_older_file_are_refused():
    source = save(Path("model"), "llama")
    other_weights().save_pretrained("shards", max_shard_size="100KB")
    shutil.copytree("shards", source, dirs_exist_ok=True)
    with pytest.raises(ProbestoreError, match=r"model\.safetensors and model\.safetensors\.index\.json"):
        stored_means(source)
    Path(source, "model.safetensors").unlink()
    assert_close(*stored_means(source), mean_states(plain("other"), SENTENCES))


@pytest.mark.slow
def test_a_bin_file_stops_it_only_if_it_is_newer_and_differs():
    source, file = save(Path("model"), "llama"), Path("model", "pytorch_model.bin")
    expected = mean_states(plain(source), SENTENCES)
    torch.save(plain(source).state_dict(), file)
    assert_close(*stored_means(source, "same"), expected)
    torch.save(other_weights().state_dict(), file)
    with pytest.raises(ProbestoreError, match=r"model\.safetensors and pytorch_model\.bin"):
        stored_means(source)
    os.utime(file, (0, 0))
    assert_close(*stored_means(source), expected)


@pytest.mark.slow
def test_a_bin_file_that_is_a_pointer_or_another_rounding_does_not_stop_it():
    source, file = save(Path("model"), "llama"), Path("model", "pytorch_model.bin")
    in_fp16 = plain(source).half().state_dict()
    rewrite_weights(source, lambda weights: {name: tensor.bfloat16() for name, tensor in weights.items()})
    (expected,) = stored_means(source, "alone")
    torch.save(in_fp16, file)
    assert_close(*stored_means(source, "rounded"), expected)
    file.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:abc\nsize 123456\n")
    assert_close(*stored_means(source, "pointer"), expected)


def test_no_kernel_is_fetched_unless_the_user_asks(monkeypatch):
    from transformers.integrations import hub_kernels

    source, load, fetched = save(Path("model"), "llama"), transformers.PreTrainedModel.from_pretrained.__func__, []

    def as_on_cuda(kind, *given, use_kernels=None, **options):
        assert use_kernels is False
        hub_kernels.get_kernel_hub("someone/rotary")  # As RWKV does, whatever it is told.
        return load(kind, *given, **options)

    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr(hub_kernels, "get_kernel_hub", fetched.append, raising=False)
    monkeypatch.setattr(transformers.PreTrainedModel, "from_pretrained", classmethod(as_on_cuda))
    with pytest.raises(ProbestoreError, match=r"someone/rotary.* USE_HUB_KERNELS=1"):
        stored_means(source)
    assert not fetched
    assert "USE_HUB_KERNELS" not in os.environ
    monkeypatch.setenv("USE_HUB_KERNELS", "1")
    stored_means(source)
    assert fetched == ["someone/rotary"]


def test_weights_under_other_names_are_not_called_absent():
    source = rewrite_weights(save(Path("model"), "bert"), lambda old: {f"net.{name}": old[name] for name in old})
    with pytest.raises(ProbestoreError, match=r"under other names \(net\."):
        stored_means(source)
