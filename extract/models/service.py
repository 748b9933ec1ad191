"""Talk to an OpenAI-compatible service, which the user names as `--model openai:NAME`.

This file makes the client, turns its failures into messages, and has `ServiceEncoder`, which presents the service's
embeddings as a model with one layer. The address and the key come from OPENAI_BASE_URL and OPENAI_API_KEY.
`service_sampling.py` generates text with the same client.

A *block* is a run of sentences, one to a row. An *encoder* is any source of vectors: extraction gives it each block,
first to `prepare` and then to `encode`.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

from probestore.common.errors import ProbestoreError, summarise_error
from probestore.core.resources.models import SERVICE_PREFIX, Model
from probestore.extract.models.encoder import Advance, Block, EncodedLayers, Encoder, PreparedBlock, VectorRequest
from probestore.store.hashing import digest
from probestore.store.records import Machine, Tokens

_DEFAULT_ADDRESS = "https://api.openai.com/v1"
_RETRIES = 6
# OpenAI's limits are in tokens. A token is at least one byte, so the same number of bytes is safe for any tokenizer.
_MAX_BYTES_PER_TEXT = 8191
_MAX_BYTES_PER_REQUEST = 300_000
_MAX_TEXTS_PER_REQUEST = 2048
_CUT_TOLERANCE = 0.05  # A text that is too long is cut to within this proportion of the service's limit.
# With status 400, any of these words means that the request was over a limit.
_MENTIONS_LIMIT = re.compile(r"\b(max|limit|too |size|exceed|at most|more than|less than|batch|context)", re.IGNORECASE)
# llama.cpp answers a long text with status 500. So does any server in trouble, as with "context deadline exceeded", so
# this pattern is narrower.
_MENTIONS_LENGTH = re.compile(r"too (large|long)|context (length|size|window)", re.IGNORECASE)


class RefusedError(ProbestoreError):
    """The service rejected the content of a request."""


class LimitError(RefusedError):
    """A request was over one of the service's limits, or set a limit by a name that the service does not know."""


def address_hash() -> str:
    """Return a hash of the service's address, which tells apart two servers' models of the same name."""
    address = urlsplit(os.environ.get("OPENAI_BASE_URL") or _DEFAULT_ADDRESS)
    host = address.netloc.rpartition("@")[2].lower()  # Without any user and password.
    return digest([host, address.path.rstrip("/")])[:8]


def connect(model: Model) -> Any:
    """Return an `openai.OpenAI` client, or raise if no key is set."""
    import openai

    if not os.environ.get("OPENAI_API_KEY"):
        raise ProbestoreError(
            f"{model.name} needs a key. Set OPENAI_API_KEY, and OPENAI_BASE_URL for a service other than OpenAI's."
        )
    http_client = openai.DefaultHttpxClient(event_hooks={"response": [_stop_retries_if_over_limit]})
    return openai.OpenAI(max_retries=_RETRIES, http_client=http_client)


def _stop_retries_if_over_limit(response: Any) -> None:
    """Tell the client not to retry a request that is too large. It would wait and retry after any status 500."""
    if response.is_server_error:
        response.read()
        if _is_over_limit(response.status_code, response.text):
            response.headers["x-should-retry"] = "false"


@contextmanager
def explaining_failures(model: Model) -> Iterator[None]:
    """Turn a failed request in the block into a `LimitError`, a `RefusedError` or a plain `ProbestoreError`."""
    import openai

    try:
        yield
    except (openai.OpenAIError, ValueError, TypeError, AttributeError) as error:  # The last three: a malformed reply.
        # The service's message can quote the key, whole or in part, and the key must not be shown.
        if isinstance(error, openai.AuthenticationError):
            reason = "it refused the key"
        else:
            reason = summarise_error(error).replace(os.environ["OPENAI_API_KEY"], "[key]")
        failure = f"The service for {model.name} failed ({reason})."
        status = getattr(error, "status_code", None)
        if _is_over_limit(status, str(error)):
            raise LimitError(f"{failure} The request is over a limit of its own. Finished work is kept.") from None
        is_about_key = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        to_check = "OPENAI_API_KEY" if is_about_key else "OPENAI_BASE_URL and the model's name"
        message = f"{failure} Check {to_check}, then repeat the command: finished work is kept."
        if status == HTTPStatus.BAD_REQUEST:
            raise RefusedError(message) from None
        raise ProbestoreError(message) from None


def _is_over_limit(status: int | None, message: str) -> bool:
    """Return whether an HTTP error says that the request was too large."""
    if status == HTTPStatus.BAD_REQUEST:
        return bool(_MENTIONS_LIMIT.search(message))
    if status == HTTPStatus.INTERNAL_SERVER_ERROR:
        return bool(_MENTIONS_LENGTH.search(message))
    return status in (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


class ServiceEncoder(Encoder):
    """An encoder whose one layer is a service's sentence embedding.

    Servers have limits that they do not publish, so it learns them from refusals. It halves the number of texts in a
    request, and cuts a text that is refused on its own.
    """

    depth = 1

    def __init__(self, model: Model) -> None:
        self.model = model
        self.client = connect(model)
        self.machine = Machine("service", precision="")
        self._texts_per_request = _MAX_TEXTS_PER_REQUEST
        self._bytes_per_text = min(model.max_length or _MAX_BYTES_PER_TEXT, _MAX_BYTES_PER_TEXT)
        self._has_refused_single_text = False
        self.dim = len(self._embed(["a"])[0])

    def start_split(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        """Do nothing, since a service tokenises each text itself."""
        return {}

    def prepare(self, block: Block) -> PreparedBlock:
        """Cut each text to the known limit. The `inputs` of the result are the cut texts and the original ones."""
        originals = block.whole_texts
        texts = [text.encode()[: self._bytes_per_text].decode(errors="ignore") for text in originals]
        cut_count = sum(text != original for text, original in zip(texts, originals, strict=True))
        empty_rows = [row for row, text in enumerate(texts) if not text]
        return PreparedBlock((texts, originals), empty_rows, {"texts": len(texts), "over_limit": cut_count})

    def encode(
        self, blocks: Sequence[PreparedBlock], request: VectorRequest, advance: Advance
    ) -> Iterator[EncodedLayers]:
        """Embed the texts of one block, in as few requests as the service allows. An empty text gets zeros."""
        block = blocks[0]
        texts, originals = block.inputs
        vectors = np.zeros((1, 1, len(texts), self.dim), request.dtype)  # (pooling, layer, row, dim)
        waiting_rows = [row for row, text in enumerate(texts) if text]
        while waiting_rows:
            rows = self._rows_for_next_request(texts, waiting_rows)
            try:
                embeddings = self._embed([texts[row] for row in rows])
            except LimitError:
                if len(rows) > 1:  # This server takes fewer texts than OpenAI's, or one of these is too long.
                    self._texts_per_request = len(rows) // 2
                    continue
                text = texts[rows[0]]
                embedding, length = self._embed_longest_prefix(text)
                embeddings = [embedding]
                if length < len(text) and text == originals[rows[0]]:  # `prepare` has counted those that it cut.
                    block.counts["over_limit"] += 1
                self._has_refused_single_text = True
            else:
                if self._has_refused_single_text:  # Then one long text, not their number, may have caused the halving.
                    self._texts_per_request = min(2 * self._texts_per_request, _MAX_TEXTS_PER_REQUEST)
            with np.errstate(over="ignore"):  # The code that saves the vectors notices inf, and changes to float32.
                vectors[0, 0, rows] = embeddings
            waiting_rows = waiting_rows[len(rows) :]
            advance(len(rows) / len(texts))
        yield EncodedLayers(request.layers, lambda: vectors)

    def _rows_for_next_request(self, texts: Sequence[str], waiting_rows: list[int]) -> list[int]:
        """Return as many of the first waiting rows as fit in one request, by number and by bytes."""
        rows = waiting_rows[: self._texts_per_request]
        total_bytes = np.cumsum([len(texts[row].encode()) for row in rows])
        return rows[: np.searchsorted(total_bytes, _MAX_BYTES_PER_REQUEST, "right")]

    def _embed_longest_prefix(self, text: str) -> tuple[list[float], int]:
        """Embed as much of a text as the service takes. Return the embedding, and the number of characters taken.

        Only the service knows its tokens, so the length is found by bisection.
        """
        embedding = None
        longest_accepted = 0
        shortest_refused = len(text)
        while shortest_refused - longest_accepted > max(1, _CUT_TOLERANCE * longest_accepted):
            length = (longest_accepted + shortest_refused) // 2
            try:
                embedding = self._embed([text[:length]])[0]
                longest_accepted = length
            except LimitError:
                shortest_refused = length
        if embedding is None:  # If the service takes no part of the text, this raises with the service's reason.
            return self._embed([text[:1]])[0], 1
        with suppress(LimitError):  # The service answers now, so its refusals may have been a passing fault.
            return self._embed([text])[0], len(text)
        return embedding, longest_accepted

    def _embed(self, texts: list[str]) -> list[list[float]]:
        """Send one request, and return an embedding for each text, in order."""
        with explaining_failures(self.model):
            reply = self.client.embeddings.create(model=self.model.source.removeprefix(SERVICE_PREFIX), input=texts)
            items = getattr(reply, "data", None) or []
            embeddings = {item.index: item.embedding for item in items}
            widths = {len(embedding) for embedding in embeddings.values()}  # The vectors' numbers of dimensions.
        if set(embeddings) != set(range(len(texts))) or len(widths) > 1 or 0 in widths:
            raise ProbestoreError(
                f"The service for {self.model.name} did not give one vector for each text. Try again."
            )
        return [embeddings[index] for index in range(len(texts))]
