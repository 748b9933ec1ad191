"""Reasoning models are scored on their answers, and never on their thoughts."""

import copy
from pathlib import Path

import pytest
import torch
import transformers
from made import value, write
from tiny import build, tokenizer

import probestore
from probestore import ProbestoreError, api

THOUGHT = "The user writes in Swahili, so I should think about what they want and then answer them politely."
ANSWER = "Watoto walikwenda sokoni asubuhi na wakanunua mkate pamoja na matunda mengi."


def chat(model):
    write(Path("p.csv"), "prompt,language\nHabari,swa\n")
    rows = api.generate(models=model, prompts="p.csv", samples=1, max_new_tokens=99, chat=True, precision="fp32")
    return rows, probestore.open_store().table("generation", "generations")["text"].item()


def reasoner(monkeypatch, template, reply):
    """Save a chat model that gives `reply(prompt)`."""
    source, tokens = build(Path("model"), "llama"), copy.deepcopy(tokenizer("bytes"))
    tokens.chat_template = "{{ messages[0].content }}" + template
    tokens.save_pretrained(source)

    def generate(network, input_ids, **_):
        written = tokens.encode(reply(tokens.decode(input_ids[0])))
        return torch.cat([input_ids, input_ids.new_tensor([written])], 1)

    monkeypatch.setattr(transformers.LlamaForCausalLM, "generate", generate)
    return source


@pytest.mark.parametrize(
    ("template", "reply"),
    [
        (
            "{% if enable_thinking is false %}<think></think>{% endif %}",
            lambda prompt: ANSWER if "</think>" in prompt else f"<think>{THOUGHT}",
        ),
        ("<think>\n", lambda prompt: ANSWER if "</think>" in prompt else THOUGHT),
        ("", lambda prompt: f"<think>{THOUGHT}</think>\n\n{ANSWER}"),
    ],
    ids=["can be switched off", "always opens a thought", "always thinks"],
)
def test_a_checkpoint_s_answer_is_scored(template, reply, monkeypatch):
    rows, text = chat(reasoner(monkeypatch, template, reply))
    assert (text, value(rows, "same_language")) == (ANSWER, 1)


def test_a_checkpoint_that_never_ends_its_thought_stores_nothing(monkeypatch):
    with pytest.raises(ProbestoreError, match="Raise --max-new-tokens"):
        chat(reasoner(monkeypatch, "", lambda prompt: f"<think>{THOUGHT}"))
    assert not list(Path().glob("features/results/**/*.parquet"))


def replying(content, finish_reason="stop", **message):
    return {"choices": [{"index": 0, "message": {"content": content, **message}, "finish_reason": finish_reason}]}


@pytest.mark.slow
@pytest.mark.parametrize("switch", ["chat_template_kwargs", "reasoning_effort"])
def test_a_service_s_thinking_is_switched_off_in_the_way_that_it_knows(switch, service):
    def answer(path, request):
        if unknown := {"chat_template_kwargs", "reasoning_effort"} - {switch} & set(request):
            return 400, {"error": {"message": f"Unrecognized request argument: {unknown}"}}
        return replying(ANSWER) if switch in request else replying("", "length", reasoning_content=THOUGHT)

    service.answer = answer
    assert chat("openai:thinker")[1] == ANSWER


@pytest.mark.slow
def test_a_service_s_thought_is_left_out(service):
    service.answer = lambda path, request: replying(f"<think>{THOUGHT}</think> {ANSWER}")
    assert chat("openai:thinker")[1] == ANSWER


@pytest.mark.slow
@pytest.mark.parametrize("content", ["", None, f"<think>{THOUGHT}"])
def test_a_reply_that_was_cut_before_its_answer_is_not_stored(content, service):
    service.answer = lambda path, request: replying(content, "length")
    with pytest.raises(ProbestoreError, match="Raise --max-new-tokens"):
        chat("openai:thinker")
    assert not list(Path().glob("features/results/**/*.parquet"))


@pytest.mark.slow
def test_a_reply_in_parts_keeps_its_text_parts(service):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}
    service.answer = lambda path, request: replying([thought, {"type": "text", "text": ANSWER}])
    assert chat("openai:thinker")[1] == ANSWER
