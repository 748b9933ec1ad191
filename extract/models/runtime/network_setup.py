"""Opening a network for extraction: as narrow and as short as its architecture allows."""

import torch

from probestore.common.errors import ProbestoreError, first_line, is_out_of_memory
from probestore.common.messages import say, warn_once
from probestore.extract.models.loading.loading_errors import explain_loading_errors
from probestore.extract.models.loading.meta_model import Skeleton
from probestore.extract.models.loading.source import Source
from probestore.extract.models.runtime import architecture_checks
from probestore.extract.models.runtime.batching import Company
from probestore.extract.models.runtime.network import Network
from probestore.extract.models.tokenizers.subwords import Subwords

_SHORT_TEXT = "We saw a dog."
_LONG_TEXT = "Many children of the village walk to their school early in the morning, and come back late."


def open_network(
    source: Source, device: torch.device, precision: str, last_layer: int | None, subwords: Subwords
) -> Network:
    config, method = source.config, source.quantised_by
    if config.model_type == "xmod":
        _tell_of_adapter(source, config.default_language)
    precisions = [method] if method else list(dict.fromkeys([precision, "fp32"]))
    reason = ""
    for tried in precisions:
        for last in [None] if method else [last_layer, None]:
            skeleton = Skeleton.for_vectors(source, "fp32" if method else tried, last)
            network = Network(source, skeleton, device, tried)
            if not (failure := "" if network.is_familiar else _try_out(source, network, subwords)):
                if tried != precisions[0] and source.study.precision != "auto":
                    say(f"{source.name} cannot run in {precision} ({reason}), so it runs in {tried}.")
                return network
            reason = failure
            del network
            if skeleton.kept_layers is None:
                break
    raise ProbestoreError(f"{source.name} is a {config.model_type}, and does not run on text alone ({reason}).")


def _tell_of_adapter(source: Source, language: str | None) -> None:
    if not language:
        raise ProbestoreError(
            f"{source.name} has an adapter for each language. Copy its folder, and name one as default_language in "
            "config.json."
        )
    warn_once(f"{source.name} runs all text through its adapter for {language}, whatever the text's language.")


def padding_for(network: Network, subwords: Subwords) -> int:
    """The mask hides it, so any id will do for one that the weights lack."""
    padding = subwords.tokenizer.pad_token_id or 0
    return padding if padding < network.skeleton.vocabulary else 0


def trial_input(network: Network, subwords: Subwords, text: str = _LONG_TEXT) -> list[int]:
    return [token % network.skeleton.vocabulary for token in subwords.input_for(text)]


def _try_out(source: Source, network: Network, subwords: Subwords) -> str:
    """Why it does not run; "" if it does."""
    short, long = (trial_input(network, subwords, text) for text in (_SHORT_TEXT, _LONG_TEXT))
    with explain_loading_errors(source.model):
        try:
            architecture_checks.try_out(
                network, source.name, short[: len(long) // 2], long, padding_for(network, subwords)
            )
        except Exception as error:  # A model's code may raise anything.
            if isinstance(error, ProbestoreError) or is_out_of_memory(error):
                raise
            return first_line(error)
    return ""


def tell_of_batching(source: Source, network: Network) -> None:
    if network.company is not Company.ANY:
        say(f"{source.name}'s vectors depend on their batch, so each input runs with {network.company.value}.")
