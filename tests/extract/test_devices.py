"""GPUs that cannot run, types that overflow, and memory that runs out."""

import logging
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from families import SENTENCES, assert_close, mean_states, overflow_fp16, plain, save, stored_means
from hypothesis import given
from hypothesis import strategies as st
from made import write
from tiny import tokenizer

import probestore
from probestore import ProbestoreError, api
from probestore.common import messages
from probestore.extract.finetuning import tagger
from probestore.extract.jobs import extraction
from probestore.extract.models import hardware
from probestore.extract.models.runtime import batching

SHORTAGES = [
    torch.OutOfMemoryError("CUDA out of memory"),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GB)"),
    RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 99 bytes."),
]


def texts(store="features"):
    return probestore.open_store(store).table("generation", "generations")["text"].tolist()


def generate(source, **settings):
    write(Path("p.csv"), "prompt,language\nThe market,eng\nHi,eng\n")
    return api.generate(models=[source], prompts="p.csv", samples=4, max_new_tokens=3, **settings)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
def test_a_gpu_that_cannot_run_is_passed_over_or_refused(tiny, monkeypatch, caplog):
    monkeypatch.setattr(messages, "_shown_warnings", set())
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(ProbestoreError, match=r"cannot run on cuda:0 .* --device cpu"):
        stored_means(tiny(), device="cuda")
    with caplog.at_level(logging.WARNING):
        stored_means(tiny())
    assert "cannot run on cuda:0" in caplog.text
    assert probestore.open_store().sentences().shape[1] == len(SENTENCES)


def test_fine_tuning_keeps_to_the_gpu_that_was_named(monkeypatch):
    current = []
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    assert tagger._OneDeviceArguments("out", use_cpu=True, gpu=1).device == torch.device("cuda:1")
    assert current[-1] == 1


@pytest.fixture
def like_a_t4(monkeypatch):
    """`auto` tries fp16, and there is no bf16."""
    monkeypatch.setattr(hardware, "list_narrow_precisions", lambda device: ["fp16"])


@pytest.mark.parametrize("max_memory", [None, "40kB"])
def test_extraction_goes_on_after_an_overflow(max_memory, like_a_t4, monkeypatch):
    source, shares = save(Path("model"), "llama", overflow_fp16), []

    @contextmanager
    def progress(description, total):
        yield lambda amount: shares.append(amount / total)

    monkeypatch.setattr(extraction, "progress", progress)
    with pytest.raises(ProbestoreError, match=r"inf or NaN in fp16\. Use --precision fp32"):
        stored_means(source, "refused", precision="fp16", max_memory=max_memory)
    shares.clear()
    (stored,) = stored_means(source, precision="auto", max_memory=max_memory)
    assert_close(stored, mean_states(plain(source), SENTENCES), share=3e-3)
    assert np.abs(stored).max() > 65504
    assert api.info()[["precision", "dtype"]].to_numpy().tolist() == [["fp32", "float32"]]
    assert np.cumsum(shares).max() == pytest.approx(sum(shares)) == 1


@pytest.mark.slow
def test_an_overflow_that_the_sample_lacks_is_noticed_later(like_a_t4, capsys):
    (rare,) = tokenizer("unigram").encode("the", add_special_tokens=False)

    def overflow_on_one_token(network):
        network.model.embed_tokens.weight[:, 0] = torch.arange(network.config.vocab_size) == rare
        network.model.layers[0].self_attn.v_proj.weight[:, 0] = 3e4

    source = save(Path("model"), "llama", overflow_on_one_token)
    sentences = [f"{SENTENCES[number % 4]} {number}" for number in range(100)]
    sentences[1] = "the"
    (stored,) = stored_means(source, sentences=sentences, precision="auto")
    assert "runs in fp16" in (said := capsys.readouterr().err)
    assert "overflows fp16, so it goes on in fp32" in said
    assert_close(stored, mean_states(plain(source), sentences))


@pytest.mark.slow
def test_generation_stores_nothing_from_an_overflow_and_auto_goes_on(like_a_t4):
    source = save(Path("model"), "llama", overflow_fp16)
    with pytest.raises(ProbestoreError, match="inf or NaN in fp16"):
        generate(source, precision="fp16")
    assert not list(Path().glob("features/results/**/*.parquet"))
    generate(source)
    generate(source, precision="fp32", store="wide")
    assert texts() == texts("wide")


def test_broken_weights_are_one_error_in_any_type(like_a_t4):
    source = save(Path("model"), "llama", lambda network: network.model.norm.weight.fill_(float("nan")))
    for call in (generate, lambda source: stored_means(source, precision="auto")):
        with pytest.raises(ProbestoreError, match=r"gave inf or NaN.* Check its weights"):
            call(source)
    assert not list(Path().glob("features/**/*.parquet"))


def cramp(monkeypatch, kind, most_tokens, shortage):
    forward = kind.forward

    def cramped(self, input_ids=None, **rest):
        if input_ids.numel() > most_tokens:
            raise shortage
        return forward(self, input_ids, **rest)

    monkeypatch.setattr(kind, "forward", cramped)


@pytest.mark.slow
@pytest.mark.parametrize("shortage", SHORTAGES)
def test_running_out_of_memory_gives_smaller_batches_and_then_one_message(shortage, monkeypatch):
    source = save(Path("model"), "llama")
    expected = mean_states(plain(source), SENTENCES)
    generate(source, store="roomy", precision="fp32")
    cramp(monkeypatch, transformers.LlamaModel, 40, shortage)
    generate(source, precision="fp32")
    assert texts() == texts("roomy")
    assert_close(*stored_means(source, max_memory="40kB"), expected)
    cramp(monkeypatch, transformers.LlamaModel, 2, shortage)
    for call in (generate, stored_means):
        with pytest.raises(ProbestoreError, match="ran out of memory on"):
            call(source, store="none")


def test_running_out_of_memory_in_loading_or_fine_tuning_is_one_message(tiny, monkeypatch):
    def refuse(*_, **__):
        raise SHORTAGES[0]

    source = tiny()
    monkeypatch.setattr(transformers.BertModel, "forward", refuse)
    with pytest.raises(ProbestoreError, match=r"ran out of memory on cpu\. Lower --batch-size"):
        api.finetune(models=[source], tasks=["pos"], languages=["swa"], device="cpu")
    monkeypatch.setattr(transformers.PreTrainedModel, "from_pretrained", refuse)
    with pytest.raises(ProbestoreError, match="ran out of memory as it loaded"):
        stored_means(source)


@given(st.lists(st.integers(1, 300), max_size=200), st.sampled_from(["cuda", "mps"]))
def test_a_gpu_s_batches_hold_every_input_and_little_padding(lengths, device):
    lengths = np.array(lengths, np.int64)
    batches = list(batching.divide_into_batches(lengths, 4096, device, batching.BatchingRule.ANY))
    assert sorted(place for batch in batches for place in batch) == list(range(len(lengths)))
    for own in (lengths[batch] for batch in batches):
        assert len(own) * own.max() <= min(4096, 1.1 * own.sum() + 1e-9)
    assert len(batches) <= 60 + lengths.sum() / 1500  # Lengths that are a tenth apart, and full batches.


def set_avx512(monkeypatch, has_it):
    cpu = {**torch.cpu.get_capabilities(), "avx512_f": has_it}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: cpu)


@pytest.mark.skipif(torch.cpu.get_capabilities()["architecture"] != "x86_64", reason="Only x86 packs its layers")
@pytest.mark.parametrize("has_avx512", [True, False])
def test_fp32_layers_are_packed_only_with_avx512(has_avx512, monkeypatch):
    set_avx512(monkeypatch, has_avx512)
    packed_product = mock.Mock(wraps=torch.ops.mkldnn._linear_pointwise)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", packed_product)
    source = save(Path("model"), "bert")
    assert_close(*stored_means(source), mean_states(plain(source), SENTENCES))
    assert packed_product.called == has_avx512


@pytest.mark.parametrize("operator", ["_reorder_linear_weight", "_linear_pointwise"])
def test_without_a_private_operator_the_plain_path_runs(operator, monkeypatch):
    def gone(*_):
        raise AttributeError(operator)

    set_avx512(monkeypatch, True)
    source = save(Path("model"), "bert")
    monkeypatch.setattr(torch.ops.mkldnn, operator, gone)
    assert_close(*stored_means(source), mean_states(plain(source), SENTENCES))


def test_a_torchvision_for_another_torch_is_named_as_the_cause(tiny, monkeypatch, tmp_path):
    package = write(tmp_path / "torchvision" / "__init__.py", "raise RuntimeError('operator nms does not exist')")
    write(tmp_path / "torchvision-0.1.dist-info" / "METADATA", "Name: torchvision\nVersion: 0.1\n")
    source = tiny()
    monkeypatch.syspath_prepend(tmp_path)
    code = compile(package.read_text(), package, "exec")
    monkeypatch.setattr(transformers.AutoModel, "from_config", lambda *_, **__: exec(code))
    with pytest.raises(ProbestoreError, match=r"torchvision 0\.1 was not built for torch"):
        stored_means(source)
