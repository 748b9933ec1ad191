"""An OpenAI-compatible service: reaching it, and its embeddings as a model of one layer."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError, first_line
from probestore.core.resources.models import SERVICE, Model
from probestore.extract.models.encoder import Advance, Block, Encoded, Encoder, Prepared, Wanted
from probestore.store.hashing import digest
from probestore.store.records import Machine, ModelInfo, Tokens, Weights

POOLING = "service"
_RETRIES = 6
# The service counts tokens. A token is at least a byte, so bytes bound them for any tokenizer.
_BYTES_AN_INPUT = 8191
_BYTES_A_REQUEST = 300_000
_INPUTS_A_REQUEST = 2048
_NAMES_A_LIMIT = re.compile(r"\b(max|limit|too |size|exceed|at most|more than|less than|batch|context)", re.IGNORECASE)
# llama.cpp answers a long text with 500. So does any server in trouble, as with "context deadline exceeded".
_NAMES_A_LENGTH = re.compile(r"too (large|long)|context (length|size|window)", re.IGNORECASE)
_USUAL_ADDRESS = "https://api.openai.com/v1"
_CUT_WITHIN = 0.05  # How near to the longest text that a service takes a cut one comes.


class RefusedError(ProbestoreError):
    """The service would not take what a request held."""


class LimitError(RefusedError):
    """A request was over a limit of the service's, or named a limit that the service does not know."""


def address_hash() -> str:
    """Return a hash of the service's address, which tells two servers' models of one name apart."""
    address = urlsplit(os.environ.get("OPENAI_BASE_URL") or _USUAL_ADDRESS)
    host = address.netloc.rpartition("@")[2].lower()  # Without any user and password.
    return digest([host, address.path.rstrip("/")])[:8]


def connect(model: Model) -> Any:
    import openai

    if not os.environ.get("OPENAI_API_KEY"):
        raise ProbestoreError(
            f"{model.name} needs a key. Set OPENAI_API_KEY, and OPENAI_BASE_URL for a service other than OpenAI's."
        )
    http_client = openai.DefaultHttpxClient(event_hooks={"response": [_mark_limit_as_final]})
    return openai.OpenAI(max_retries=_RETRIES, http_client=http_client)


def _mark_limit_as_final(response: Any) -> None:
    """Tell the client not to retry a request that is too large. It would wait and retry after any status 500."""
    if response.is_server_error:
        response.read()
        if _is_over_a_limit(response.status_code, response.text):
            response.headers["x-should-retry"] = "false"


@contextmanager
def requesting(model: Model) -> Iterator[None]:
    import openai

    try:
        yield
    except (openai.OpenAIError, ValueError, TypeError, AttributeError) as error:  # The last three: an odd reply.
        # A refusal can quote the key, whole or in part.
        refused = isinstance(error, openai.AuthenticationError)
        reason = "it refused the key" if refused else first_line(error).replace(os.environ["OPENAI_API_KEY"], "[key]")
        status = getattr(error, "status_code", None)
        failure = f"The service for {model.name} failed ({reason})."
        if _is_over_a_limit(status, str(error)):
            raise LimitError(f"{failure} The request is over a limit of its own. Finished work is kept.") from None
        suspects = "OPENAI_API_KEY" if status in (401, 403) else "OPENAI_BASE_URL and the model's name"
        raise (RefusedError if status == 400 else ProbestoreError)(
            f"{failure} Check {suspects}, then repeat the command: finished work is kept."
        ) from None


def _is_over_a_limit(status: int | None, message: str) -> bool:
    if status == 400:
        return bool(_NAMES_A_LIMIT.search(message))
    if status == 500:
        return bool(_NAMES_A_LENGTH.search(message))
    return status in (413, 422)


def model_info(weights: Weights) -> ModelInfo:
    """Its width is unknown until it has answered once."""
    return ModelInfo(weights.source, weights.revision, weights.options, depth=1, dim=0, architecture="service")


class ServiceEncoder(Encoder):
    depth = 1

    def __init__(self, model: Model) -> None:
        self.model, self.client = model, connect(model)
        self.machine = Machine("service", precision="")
        self._most_inputs = _INPUTS_A_REQUEST
        self._most_bytes = min(model.max_length or _BYTES_AN_INPUT, _BYTES_AN_INPUT)
        self._has_refused_a_text = False
        self.dim = len(self._embed(["a"])[0])

    def turn_to(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        return {}

    def prepare(self, block: Block) -> Prepared:
        texts = [text.encode()[: self._most_bytes].decode(errors="ignore") for text in block.sentences]
        cut = sum(text != whole for text, whole in zip(texts, block.sentences, strict=True))
        empty = [row for row, text in enumerate(texts) if not text]
        return Prepared((texts, block.sentences), empty, {"texts": len(texts), "over_limit": cut})

    def encode(self, blocks: Sequence[Prepared], wanted: Wanted, advance: Advance) -> Iterator[Encoded]:
        (texts, originals), counts = blocks[0].inputs, blocks[0].counts
        vectors = np.zeros((1, 1, len(texts), self.dim), wanted.dtype)
        waiting = [row for row, text in enumerate(texts) if text]
        while waiting:
            sizes = np.cumsum([len(texts[row].encode()) for row in waiting[: self._most_inputs]])
            rows = waiting[: np.searchsorted(sizes, _BYTES_A_REQUEST, "right")]
            try:
                found = self._embed([texts[row] for row in rows])
            except LimitError:
                if len(rows) > 1:  # Other servers take fewer inputs than OpenAI's, or one of these is too long.
                    self._most_inputs = len(rows) // 2
                    continue
                text = texts[rows[0]]
                vector, length = self._embed_start(text)
                found = [vector]
                counts["over_limit"] += length < len(text) and text == originals[rows[0]]
                self._has_refused_a_text = True
            else:
                if self._has_refused_a_text:  # So it may not have been their number that the service minded.
                    self._most_inputs = min(2 * self._most_inputs, _INPUTS_A_REQUEST)
            with np.errstate(over="ignore"):  # The writer notices, and widens the group.
                vectors[0, 0, rows] = found
            waiting = waiting[len(rows) :]
            advance(len(rows) / len(texts))
        yield Encoded(wanted.layers, lambda: vectors)

    def _embed_start(self, text: str) -> tuple[list[float], int]:
        """Embed as much of a text as the service takes, and return that length too.

        Only the service knows its tokens, so the length is found by halving.
        """
        vector, taken, refused = None, 0, len(text)
        while refused - taken > max(1, _CUT_WITHIN * taken):
            length = (taken + refused) // 2
            try:
                (vector,), taken = self._embed([text[:length]]), length
            except LimitError:
                refused = length
        if vector is None:  # If it takes no part of the text, this raises its reason.
            return self._embed([text[:1]])[0], 1
        with suppress(LimitError):  # It answers now, so the refusals may have been a passing fault.
            return self._embed([text])[0], len(text)
        return vector, taken

    def _embed(self, texts: list[str]) -> list[list[float]]:
        with requesting(self.model):
            reply = self.client.embeddings.create(model=self.model.source.removeprefix(SERVICE), input=texts)
            vectors = {item.index: item.embedding for item in getattr(reply, "data", None) or []}
            widths = {len(vector) for vector in vectors.values()}
        if set(vectors) != set(range(len(texts))) or len(widths) > 1 or 0 in widths:
            raise ProbestoreError(
                f"The service for {self.model.name} did not give one vector for each text. Try again."
            )
        return [vectors[index] for index in range(len(texts))]
