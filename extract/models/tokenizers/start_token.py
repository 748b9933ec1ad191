"""The token that a causal model's text follows.

Such a model spends its spare attention on the first position, whose state then grows to a hundred times the length of
any other. With a start token there, no word's vector is spoilt.
"""

import re
from typing import Any

from probestore.common.errors import ProbestoreError

_SPELT_AS_SPECIAL = re.compile(r"<.+>|\[.+\]")


def start_token(tokenizer: Any, config: Any, model: str) -> int:
    """Return the id of the model's BOS token or, if it has none, of the token that separates its documents."""
    vocabulary = getattr(config, "vocab_size", len(tokenizer))
    for name in ("bos_token_id", "eos_token_id"):
        configured = getattr(config, name, None)  # Qwen names its separator only there.
        listed = configured if isinstance(configured, list) else [configured]
        for token in (getattr(tokenizer, name, None), *listed):
            if token is not None and 0 <= token < vocabulary and _is_special(tokenizer, token):
                return token
    if line_break := tokenizer.encode("\n", add_special_tokens=False):
        return line_break[-1]
    if tokenizer.unk_token_id is None:
        raise ProbestoreError(
            f"{model} is a causal model with no token to start a text with. Name the one that separated its "
            'documents in a study, as `tokenizer = { bos_token = "…" }`.'
        )
    return tokenizer.unk_token_id


def _is_special(tokenizer: Any, token: int) -> bool:
    """Tell a special token from an ordinary one, which a configuration's default id may happen to name."""
    if token in tokenizer.all_special_ids or token in tokenizer.added_tokens_decoder:
        return True
    return token < len(tokenizer) and bool(_SPELT_AS_SPECIAL.fullmatch(tokenizer.convert_ids_to_tokens(token) or ""))
