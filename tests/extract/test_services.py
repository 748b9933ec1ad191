"""Servers that speak OpenAI's protocol in their own ways."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from made import write
from servers import Service, embedding, serving

import probestore
from probestore import ProbestoreError, api

pytestmark = pytest.mark.slow

SENTENCES = [f"sentensi ya {number}" for number in range(100)]


def embed(sentences=SENTENCES, **settings):
    write(Path("swa", "test.txt"), "\n".join(sentences) + "\n")
    api.extract(models=["openai:small"], data="swa", tasks=["language"], **settings)


def chat():
    write(Path("p.csv"), "prompt,language\nOne,eng\nTwo,eng\n")
    api.generate(models=["openai:writer"], prompts="p.csv", samples=1, max_new_tokens=5, chat=True)
    return probestore.open_store().table("generation", "generations")["text"].tolist()


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_server_that_takes_few_inputs(status, service):
    answer, refusal = service.answer, (status, {"error": {"message": "at most 32 inputs"}})
    service.answer = lambda path, request: refusal if len(request["input"]) > 32 else answer(path, request)
    embed()
    np.testing.assert_allclose(probestore.open_store().sentences()[0], list(map(embedding, SENTENCES)), atol=2e-3)
    assert len(service.requests) <= 8


ODD = [{}, {"data": [], "choices": []}, {"data": [{"index": 0}], "choices": [{"index": 0}]}, None, b"<html>Log in"]


@pytest.mark.parametrize("reply", ODD)
@pytest.mark.parametrize("call", [embed, chat])
def test_a_reply_with_nothing_in_it_is_one_message(call, reply, service):
    service.answer = lambda path, request: reply
    with pytest.raises(ProbestoreError, match="The service for openai:"):
        call()


@pytest.mark.parametrize(
    ("known", "refuses_the_other"), [("max_completion_tokens", True), ("max_tokens", True), ("max_tokens", False)]
)
def test_chat_is_cut_short_under_either_name_of_the_limit(known, refuses_the_other, service):
    def answer(path, request):
        if refuses_the_other and (other := {"max_tokens", "max_completion_tokens"} - {known} & set(request)):
            return 400, {"error": {"message": f"Unsupported parameter: {other}"}}
        tokens = request.get(known, 50)
        return {"choices": [{"index": 0, "message": {"content": "a" * tokens}}], "usage": {"completion_tokens": tokens}}

    service.answer = answer
    assert chat() == ["aaaaa"] * 2
    assert len(service.requests) == (3 if known == "max_tokens" else 2)


def test_another_server_s_vectors_do_not_join_a_model_of_the_same_name(service, monkeypatch, caplog):
    embed()
    first_address, other = os.environ["OPENAI_BASE_URL"], Service()
    with serving(other.handler()) as address:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{address}/v1")
        embed()
    assert sum(len(request["input"]) for request in other.requests) >= len(SENTENCES)
    assert "This sets aside" in caplog.text
    assert set(probestore.open_store().set_aside()["reason"]) == {"another server or max_length"}
    asked = len(service.requests)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{first_address}/")
    embed()
    assert len(service.requests) == asked
    assert not any(b"127.0.0.1" in path.read_bytes() for path in Path("features").rglob("*") if path.is_file())


def taking_at_most(service, characters, status):
    answer, refusal = service.answer, (status, {"error": {"message": "input must have less than 512 tokens"}})
    service.answer = lambda path, request: (
        refusal if max(map(len, request["input"])) > characters else answer(path, request)
    )


@pytest.mark.parametrize("status", [400, 413])
def test_a_text_that_is_too_long_for_a_server_is_cut_and_counted(status, service):
    taking_at_most(service, 1000, status)
    long = "neno " * 1000 + "mwisho"
    embed([*SENTENCES, long])
    store = probestore.open_store()
    vectors = store.sentences(model="openai:small")[0].to_numpy()
    np.testing.assert_allclose(vectors[:-1], list(map(embedding, SENTENCES)), atol=1e-6)
    assert any(np.allclose(vectors[-1], embedding(long[:length])) for length in range(950, 1001))
    assert store.results("audit", metric="over_limit_rate")["value"].tolist() == pytest.approx([1 / 101])


def test_max_length_cuts_a_service_s_texts(service):
    embed(model={"openai:small": {"max_length": 8}})
    assert {text for request in service.requests[1:] for text in request["input"]} == {"sentensi"}


def test_a_limit_is_not_blamed_on_the_key(service):
    taking_at_most(service, 0, 413)
    with pytest.raises(ProbestoreError, match="less than 512 tokens") as raised:
        embed()
    assert "KEY" not in str(raised.value)


@pytest.mark.parametrize(
    ("status", "message"), [(500, "context deadline exceeded"), (400, "the limit of requests at once is exceeded")]
)
def test_a_passing_error_cuts_no_text(status, message, service, monkeypatch):
    monkeypatch.setattr("probestore.extract.models.service._RETRIES", 0)
    answer, refusals = service.answer, [(status, {"error": {"message": message}})]
    service.answer = lambda path, request: (
        refusals.pop() if refusals and request["input"] != ["a"] else answer(path, request)
    )
    sentence = "watoto wanacheza mpira karibu na soko la mjini kila jioni"
    with suppress(ProbestoreError):
        embed([sentence])
    embed([sentence])
    store = probestore.open_store()
    np.testing.assert_allclose(store.sentences(model="openai:small")[0, 0], embedding(sentence), atol=1e-6)
    assert store.results("audit", metric="over_limit_rate")["value"].tolist() == [0]


def test_a_text_that_a_server_calls_too_long_with_status_500_is_not_sent_again_and_again(service, monkeypatch):
    monkeypatch.setattr("probestore.extract.models.service._RETRIES", 1)
    answer, refusal = service.answer, (500, {"error": {"message": "input is too large to process"}})
    service.answer = lambda path, request: refusal if len(request["input"]) > 60 else answer(path, request)
    embed()
    assert [len(request["input"]) for request in service.requests] == [1, 100, 50, 50]
