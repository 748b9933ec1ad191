"""Loads a network in the requested precision and with as few layers as are needed, as far as its architecture allows.

An architecture that the tests do not cover is tried out first. If it fails, it is loaded again with all its layers, and
after that in fp32. `transformer.py` and `language_model.py` get their network here.

A *precision* is a floating-point type, such as fp16. A `ModelSource` names the checkpoint, and holds the run's settings
as `study`.
"""

import torch

from probestore.common.errors import ProbestoreError, is_out_of_memory, summarise_error
from probestore.common.messages import say, warn_once
from probestore.extract.models.loading.loading_errors import explain_loading_errors
from probestore.extract.models.loading.meta_model import MetaModel
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.runtime import architecture_checks
from probestore.extract.models.runtime.batching import BatchingRule
from probestore.extract.models.runtime.network import Network
from probestore.extract.models.tokenizers.subwords import Subwords

_SHORT_TEXT = "We saw a dog."
_LONG_TEXT = "Many children of the village walk to their school early in the morning, and come back late."


def open_network(
    source: ModelSource, device: torch.device, precision: str, last_layer: int | None, subwords: Subwords
) -> Network:
    """Return a network that is known to run. Its `precision` may be fp32 in place of the one that was asked for.

    `last_layer` is the last one whose hidden states are needed, or None for all. `subwords` tokenises the trial inputs.
    """
    if source.config.model_type == "xmod":
        _check_language_adapter(source, source.config.default_language)
    if source.quantisation_method:  # It runs whole and as it was saved. A name such as "fp8" stands for its precision.
        precisions = [source.quantisation_method]
        last_layer = None
    elif precision == "fp32":
        precisions = ["fp32"]
    else:
        precisions = [precision, "fp32"]

    last_failure = ""
    for candidate in precisions:
        weight_precision = "fp32" if source.quantisation_method else candidate
        for last_loaded_layer in (last_layer, None):
            # This is the network without weights, cut down to the layers that will be loaded.
            meta_model = MetaModel.for_vectors(source, weight_precision, last_loaded_layer)
            network = Network(source, meta_model, device, candidate)
            failure = _try_out(source, network, subwords)
            if not failure:
                if candidate != precisions[0] and source.study.precision != "auto":
                    say(f"{source.name} cannot run in {precision} ({last_failure}), so it runs in {candidate}.")
                return network
            last_failure = failure
            del network  # So that it can be freed before the next one loads.
            if meta_model.kept_layers is None:  # It already had all its layers.
                break
    raise ProbestoreError(
        f"{source.name} is a {source.config.model_type}, and does not run on text alone ({last_failure})."
    )


def _check_language_adapter(source: ModelSource, language: str | None) -> None:
    """Warn that an X-MOD model uses its default language's adapter for all text, or raise if it has no default."""
    if not language:
        raise ProbestoreError(
            f"{source.name} has an adapter for each language. Copy its folder, and name one as default_language in "
            "config.json."
        )
    warn_once(f"{source.name} runs all text through its adapter for {language}, whatever the text's language.")


def _try_out(source: ModelSource, network: Network, subwords: Subwords) -> str:
    """Examine a network that the tests do not cover. Return why it does not run, or "" if it does."""
    if network.is_tested:
        return ""
    long = make_trial_input(network, subwords, _LONG_TEXT)
    short = make_trial_input(network, subwords, _SHORT_TEXT)[: len(long) // 2]
    with explain_loading_errors(source.model):
        try:
            padding_id = choose_padding_id(network, subwords)
            architecture_checks.examine_network(network, source.name, short, long, padding_id)
        except Exception as error:  # A model's code may raise anything.
            if isinstance(error, ProbestoreError) or is_out_of_memory(error):
                raise
            return summarise_error(error)
    return ""


def choose_padding_id(network: Network, subwords: Subwords) -> int:
    """Return the tokenizer's padding id, or 0 if the embeddings lack it. The mask hides padding, so any id will do."""
    padding_id = subwords.tokenizer.pad_token_id or 0
    return padding_id if padding_id < network.meta_model.vocabulary_size else 0


def make_trial_input(network: Network, subwords: Subwords, text: str = _LONG_TEXT) -> list[int]:
    """Return token ids for a text to try the network on. Ids are taken modulo the vocabulary's size."""
    return [token % network.meta_model.vocabulary_size for token in subwords.make_input(text)]


def report_batching_rule(source: ModelSource, network: Network) -> None:
    """Tell the user if the network cannot take ordinary padded batches, which makes it slower."""
    if network.batching_rule in (BatchingRule.EQUAL_LENGTH, BatchingRule.NONE):
        say(f"{source.name}'s vectors depend on their batch, so each input runs with {network.batching_rule.value}.")
