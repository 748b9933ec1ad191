"""An OpenAI-compatible service, as a model of one layer."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.errors import ProbestoreError, first_line
from probestore.extract.models.encoder import Advance, Block, Prepared
from probestore.store.groups import Tokens
from probestore.store.provenance import Blueprint, Machine
from probestore.studies.models import SERVICE, Model

POOLING = "service"
_RETRIES = 6
# The service counts tokens. A token is at least a byte, so bytes bound them for any tokenizer.
_BYTES_AN_INPUT = 8191
_BYTES_A_REQUEST = 300_000
_INPUTS_A_REQUEST = 2048


def connect(model: Model) -> Any:
    import openai

    if not os.environ.get("OPENAI_API_KEY"):
        raise ProbestoreError(
            f"{model.name} needs a key. Set OPENAI_API_KEY, and OPENAI_BASE_URL for a service other than OpenAI's."
        )
    return openai.OpenAI(max_retries=_RETRIES)


@contextmanager
def requesting(model: Model) -> Iterator[None]:
    import openai

    try:
        yield
    except openai.OpenAIError as error:
        # A refusal can quote the key, whole or in part.
        refused = isinstance(error, openai.AuthenticationError)
        reason = "it refused the key" if refused else first_line(error).replace(os.environ["OPENAI_API_KEY"], "[key]")
        raise ProbestoreError(
            f"The service for {model.name} failed ({reason}). Check OPENAI_API_KEY, OPENAI_BASE_URL and the model's "
            "name, then repeat the command: finished work is kept."
        ) from None


def blueprint(model: Model) -> Blueprint:
    """Its width is unknown until it has answered once."""
    return Blueprint(model.source, model.source, options="", depth=1, dim=0, architecture="service")


class ServiceEncoder:
    depth = 1

    def __init__(self, model: Model) -> None:
        self.model, self.client = model, connect(model)
        self.machine = Machine("service", precision="")
        self.dim = len(self._embed(["a"])[0])

    def turn_to(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        return {}

    def prepare(self, block: Block) -> Prepared:
        texts = [text.encode()[:_BYTES_AN_INPUT].decode(errors="ignore") for text in block.sentences]
        cut = sum(text != whole for text, whole in zip(texts, block.sentences, strict=True))
        return Prepared(
            texts, [row for row, text in enumerate(texts) if not text], {"texts": len(texts), "over_limit": cut}
        )

    def encode(
        self, prepared: Prepared, poolings: Sequence[str], layers: Sequence[int], dtype: str, advance: Advance
    ) -> Callable[[], NDArray[Any]]:
        texts = prepared.inputs
        vectors = np.zeros((1, 1, len(texts), self.dim), dtype)
        waiting = [row for row, text in enumerate(texts) if text]
        while waiting:
            sizes = np.cumsum([len(texts[row].encode()) for row in waiting[:_INPUTS_A_REQUEST]])
            rows = waiting[: np.searchsorted(sizes, _BYTES_A_REQUEST, "right")]
            with np.errstate(over="ignore"):  # The writer notices, and widens the group.
                vectors[0, 0, rows] = self._embed([texts[row] for row in rows])
            waiting = waiting[len(rows) :]
            advance(len(rows) / len(texts))
        return lambda: vectors

    def _embed(self, texts: list[str]) -> list[list[float]]:
        with requesting(self.model):
            reply = self.client.embeddings.create(model=self.model.source.removeprefix(SERVICE), input=texts)
        vectors = {item.index: item.embedding for item in getattr(reply, "data", None) or []}
        if set(vectors) != set(range(len(texts))) or len({len(vector) for vector in vectors.values()}) > 1:
            raise ProbestoreError(
                f"The service for {self.model.name} did not give one vector for each text. Try again."
            )
        return [vectors[index] for index in range(len(texts))]
