"""The token that a causal model's text follows.

Such a model spends its spare attention on the first position, whose state then grows to a hundred times the length of
any other. With a start token there, no word's vector is spoilt.
"""

from typing import Any

from probestore.errors import ProbestoreError


def start_token(tokenizer: Any, config: Any, model: str) -> int:
    """Return the id of the model's BOS token or, if it has none, of the token that separates its documents."""
    # Qwen names its separator only in its configuration. A configuration's default may be an ordinary token, though.
    special = {*tokenizer.all_special_ids, *tokenizer.added_tokens_decoder}
    for name in ("bos_token_id", "eos_token_id"):
        configured = getattr(config, name, None)
        listed = configured if isinstance(configured, list) else [configured]
        for token in (getattr(tokenizer, name, None), *listed):
            if token is not None and token in special and token < getattr(config, "vocab_size", len(tokenizer)):
                return token
    line_break = tokenizer.encode("\n", add_special_tokens=False)
    if not line_break or line_break[-1] == tokenizer.unk_token_id:
        raise ProbestoreError(
            f"{model} is a causal model with no token to start a text with. Name the one that separated its "
            'documents in a study, as `tokenizer = { bos_token = "…" }`.'
        )
    return line_break[-1]
