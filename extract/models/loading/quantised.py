"""Checkpoints that are already quantised. They run as transformers loads them, or not at all."""

from copy import deepcopy
from typing import Any

import torch

from probestore.common.errors import ProbestoreError
from probestore.common.messages import warn_once
from probestore.extract.models.loading import checkpoints
from probestore.extract.models.loading.loading_errors import LoadingError, explain_loading_errors
from probestore.extract.models.loading.meta_model import Skeleton
from probestore.extract.models.loading.model_configs import get_quantisation, get_text_config
from probestore.extract.models.loading.source import Source

_CURE = "Give the unquantised model, which is streamed if it does not fit."


def without_quantisation(config: Any) -> Any:
    plain = deepcopy(config)
    for own in (plain, get_text_config(plain)):
        vars(own).pop("quantization_config", None)
    return plain


def load(source: Source, skeleton: Skeleton, device: torch.device) -> Any:
    from transformers.quantizers import AutoHfQuantizer

    model, study = source.model, source.study
    what = f"The model {model.name} is quantised ({source.quantised_by})"
    if study.max_memory:
        raise ProbestoreError(f"{what}, and cannot be streamed. Leave out --max-memory. Or {_CURE.lower()}")
    with explain_loading_errors(model):
        # transformers would take the weights of a method that it does not know for plain ones.
        if not AutoHfQuantizer.supports_quant_method(get_quantisation(source.config)):
            raise ProbestoreError(f"{what} in a way that transformers does not know. {_CURE}")
    if study.precision != "auto":
        warn_once(f"{what}, so it runs as it is and not in {study.precision}.")
    try:
        return checkpoints.load_weights(
            model,
            source.revision,
            skeleton.loader,
            source.config,
            may_lack=skeleton.may_lack(),
            device_map={"": device},
        )
    except LoadingError as error:
        raise ProbestoreError(f"{what}, and cannot run on {device} here ({error.reason}). {_CURE}") from None
