"""Families of models, as tiny ones, against plain transformers on one sentence at a time."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from families import (
    CANINE,
    FAMILIES,
    FP8,
    SENTENCES,
    as_fp8,
    assert_close,
    edit_checkpoint,
    mean_states,
    plain,
    save,
    stored_means,
)
from made import write

from probestore import ProbestoreError, api

READ_THEIR_PADDING = {"fnet", "convbert"}
FP32_ALONE = {"deberta-v1", "xmod"}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_equals_plain_transformers_whole_cut_short_and_narrowed(family, capsys):
    source = save(Path("model"), family)
    expected = mean_states(plain(source), SENTENCES)
    assert_close(*stored_means(source), expected)
    assert_close(*stored_means(source, "short", layers="0-1"), expected[:2])
    assert_close(*stored_means(source, "narrow", precision="bf16"), expected, share=0.04)
    said = capsys.readouterr().err
    assert said.count("vectors depend on their batch") == 3 * (family in READ_THEIR_PADDING)
    assert set(api.info(store="narrow")["precision"]) == {"fp32" if family in FP32_ALONE else "bf16"}


def test_a_model_whose_inputs_reach_each_other_runs_them_alone(monkeypatch, capsys):
    source, forward = save(Path("model"), "gpt-neox"), transformers.GPTNeoXLayer.forward

    def leaking(self, states, *rest, **named):
        return forward(self, states + 0.1 * states.mean(0), *rest, **named)

    monkeypatch.setattr(transformers.GPTNeoXLayer, "forward", leaking)
    sentences = ["na ya", "ya na", "kwa ni"]
    assert_close(*stored_means(source, sentences=sentences), mean_states(plain(source), sentences))
    assert "runs with no other input" in capsys.readouterr().err


def test_canine_is_refused_for_its_shorter_inner_layers():
    with pytest.raises(ProbestoreError, match="does not give each token a vector at each layer"):
        stored_means(save(Path("model"), CANINE))


def test_a_pad_token_that_the_weights_lack():
    source = save(Path("model"), "llama")
    tokens = transformers.AutoTokenizer.from_pretrained(source)
    tokens.add_special_tokens({"pad_token": "[PAD]"})
    tokens.save_pretrained(source)
    assert_close(*stored_means(source), mean_states(plain(source), SENTENCES))
    write(Path("p.csv"), "prompt,language\nHi,eng\nA longer one,eng\n")
    assert api.generate(models=[source], prompts="p.csv", samples=1, max_new_tokens=2)["n"].max() == 2


def test_experts_are_narrowed_and_norms_are_not(monkeypatch):
    source, seen = save(Path("model"), "mixtral"), {}
    forward = transformers.MixtralModel.forward

    def noting(self, **inputs):
        seen.update({name: parameter.dtype for name, parameter in self.layers[0].named_parameters()})
        return forward(self, **inputs)

    monkeypatch.setattr(transformers.MixtralModel, "forward", noting)
    stored_means(source, precision="bf16")
    assert {dtype for name, dtype in seen.items() if "experts" in name} == {torch.bfloat16}
    assert {dtype for name, dtype in seen.items() if "norm" in name} == {torch.float32}


def test_a_quantised_checkpoint_keeps_its_scales():
    source = save(Path("model"), "llama", intermediate_size=32)
    expected = mean_states(plain(source), SENTENCES)
    model, twin = stored_means(edit_checkpoint(source, as_fp8, quantization_config=FP8), precision="auto", twin=True)
    assert_close(model, expected, share=0.15)  # FP8 has three bits of mantissa.
    assert np.isfinite(twin).all()
    assert api.info().query("model == 'model'")["precision"].tolist() == ["fp8"]


@pytest.mark.parametrize(
    ("weights", "quantised", "settings", "message"),
    [
        (as_fp8, None, {}, "would be ignored .* quantised"),
        (as_fp8, {"quant_method": "our-own"}, {}, "does not know"),
        (as_fp8, FP8, {"max_memory": "1GB"}, "cannot be streamed"),
        (as_fp8, {"quant_method": "gptq", "bits": 4}, {}, r"is quantised \(gptq\), and cannot run"),
        (lambda _: {"model.layers.0.mlp.up_proj.lora_A.weight": torch.ones(2, 32)}, None, {}, "merge_and_unload"),
    ],
)
def test_weights_that_would_be_misread_are_refused(weights, quantised, settings, message):
    config = {"quantization_config": quantised} if quantised else {}
    source = edit_checkpoint(save(Path("model"), "llama", intermediate_size=32), weights, **config)
    with pytest.raises(ProbestoreError, match=message):
        stored_means(source, **settings)
    assert not list(Path().glob("features/vectors/**/0"))


OWN_CODE = """
from transformers import LlamaModel

class Doubling(LlamaModel):
    def forward(self, input_ids, **rest):
        return super().forward(inputs_embeds=2 * self.embed_tokens(input_ids), **rest)
"""


def test_a_model_s_own_code_runs_when_trusted_even_if_streamed(monkeypatch, tmp_path):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    source = edit_checkpoint(save(Path("model"), "llama"), auto_map={"AutoModel": "own.Doubling"})
    write(Path(source, "own.py"), OWN_CODE)
    network = plain(source)
    network.model.embed_tokens.weight.data *= 2
    assert_close(*stored_means(source, trust_remote_code=True, max_memory="40kB"), mean_states(network, SENTENCES))
