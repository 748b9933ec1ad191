"""The ways of computing attention that take the place of transformers' own, for speed or for steady rounding.

Queries, keys and values are (input, head, token, dim) throughout. *Plain products* are the textbook's two matrix
products around a softmax, in place of torch's fused kernel.
"""

from typing import Any

import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

# The architectures whose attention is scaled dot-product attention and no more, which `_attend_padded` computes.
_PLAIN_ATTENTION = ("bert", "camembert", "roberta", "xlm-roberta")


def attend_without_padding(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    scaling: float,
    is_causal: bool,
    sliding_window: int | None,
    softcap: float | None,
) -> torch.Tensor:
    """Compute attention for inputs of one length.

    A token sees only those that are fewer than `sliding_window` positions away. `softcap` bounds the scores, as in
    Gemma 2.
    """
    length = query.shape[2]
    window = min(sliding_window or length, length)
    # The fused kernel cannot cap scores and, on a CPU, gains nothing from bf16.
    is_bf16_encoder_on_cpu = query.device.type == "cpu" and query.dtype == torch.bfloat16 and not is_causal
    is_plain = softcap is not None or is_bf16_encoder_on_cpu
    is_visible = None
    if window < length or (is_causal and is_plain):
        all_pairs = torch.ones(length, length, dtype=torch.bool, device=query.device)
        reach_back = window - 1
        reach_ahead = 0 if is_causal else reach_back
        is_visible = all_pairs.tril(reach_ahead).triu(-reach_back)
    if is_plain:
        return _attend_with_plain_products(query, key, value, is_visible, scaling, softcap)
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, is_visible, is_causal=is_causal and is_visible is None, scale=scaling
    )


def _attend_with_plain_products(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    is_visible: torch.Tensor | None,
    scaling: float,
    softcap: float | None = None,
) -> torch.Tensor:
    scores = (query * scaling) @ key.transpose(2, 3)
    if softcap is not None:
        scores = (scores / softcap).tanh() * softcap
    if is_visible is not None:
        scores.masked_fill_(~is_visible, float("-inf"))
    return scores.softmax(-1) @ value


def use_plain_attention(network: Any, precision: str) -> None:
    """In bf16, have a BERT-like model use plain products for padded batches, as `attend_without_padding` does."""
    if precision == "bf16" and network.config.model_type in _PLAIN_ATTENTION and not network.config.is_decoder:
        transformers.AttentionInterface.register("probestore", _attend_padded)
        transformers.AttentionMaskInterface.register("probestore", sdpa_mask)
        network.set_attn_implementation("probestore")


def _attend_padded(
    module: Any, query: Any, key: Any, value: Any, mask: Any, scaling: float, **unused: Any
) -> tuple[torch.Tensor, None]:
    """Compute attention as transformers calls for it. No attention weights are returned."""
    return _attend_with_plain_products(query, key, value, mask, scaling).transpose(1, 2).contiguous(), None


def use_steady_attention(network: Any) -> None:
    """Have a model that generates compute attention so that its rounding does not depend on the batch."""
    if network.config._attn_implementation == "sdpa":
        transformers.AttentionInterface.register("probestore-sdpa", _attend_steadily)
        transformers.AttentionMaskInterface.register("probestore-sdpa", sdpa_mask)
        network.set_attn_implementation("probestore-sdpa")


def _attend_steadily(module: Any, query: Any, key: Any, value: Any, mask: Any, **options: Any) -> tuple[Any, None]:
    """Attend from a single new token with plain products, since torch's fused kernel rounds that by the batch."""
    rows, heads, tokens, dim = query.shape
    if tokens > 1 or mask is None or mask.dtype != torch.bool:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    # Heads that share their keys are multiplied together, which saves copying the keys for each.
    grouped = query.reshape(rows, key.shape[1], -1, dim) * (options.get("scaling") or dim**-0.5)
    scores = (grouped @ key.transpose(2, 3)).masked_fill(~mask[..., : key.shape[2]], float("-inf"))
    output = scores.softmax(-1, dtype=torch.float32).to(value.dtype) @ value
    return output.reshape(rows, 1, heads, -1), None
