"""Builds a network, either with new weights or from a *plain* checkpoint: one that holds a whole model's weights.

A network is a transformers model object. `loader` is the class that makes it: an Auto class such as `AutoModel`, or an
architecture's class.

A LoRA adapter is not plain. To load a model that may be one, call `checkpoints.load_weights`. That first merges the
adapter and its base model into a temporary plain checkpoint, and then has this module load the result.

A `revision` is the hub commit to read. A network's *head* is its output layer for a task.

*Hub kernels* are compiled code that transformers can download from the Hugging Face hub and run. They are forbidden, so
that loading weights does not download code unasked. The user can allow them with USE_HUB_KERNELS=1.
"""

import re
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from probestore.common.errors import join_names
from probestore.core.resources.models import Model
from probestore.extract import libraries
from probestore.extract.models.loading import stray_weights
from probestore.extract.models.loading.checkpoint_files import base_or_model, pretrained_options
from probestore.extract.models.loading.loading_errors import MissingWeightsError, explain_loading_errors

# What torch.compile and DistributedDataParallel add to the names of weights, each with its replacement.
_WRAPPER_PREFIXES = {r"_orig_mod\.": "", r"^module\.": ""}


def build_network(model: Model, revision: str, loader: Any, config: Any, dtype: Any) -> Any:
    """Build a network with newly initialised weights."""
    # An adapter has no code of its own, so any custom code comes from its base model.
    code_owner, code_revision = base_or_model(model.weights_from, model, revision)
    uses_custom_code = model.trust_remote_code and loader.__name__ in getattr(config, "auto_map", {})
    options = {"dtype": dtype, "trust_remote_code": model.trust_remote_code}
    if uses_custom_code and not code_owner.is_local:
        options["code_revision"] = code_revision
    with explain_loading_errors(model):
        libraries.forbid_hub_kernels()
        if not hasattr(loader, "from_config"):  # It is an architecture's class, and not an Auto class.
            return loader(deepcopy(config)).to(dtype)
        return loader.from_config(deepcopy(config), **options)


def load_plain_weights(
    model: Model,
    revision: str,
    loader: Any,
    config: Any,
    may_lack: tuple[str, ...] = (),
    left_out: Sequence[str] = (),
    merged: Model | None = None,
    **options: Any,
) -> Any:
    """Load a network, and raise if the checkpoint lacks weights that it needs or holds some that it would ignore.

    Parameters
    ----------
    may_lack
        Prefixes of the names of weights that the checkpoint need not hold, such as those of a new head.
    left_out
        The names of weights that the checkpoint holds and that `loader` drops on purpose.
    merged
        If `model` is an adapter, the plain checkpoint that it was merged into. The weights are read from there.
    options
        Further keywords for `from_pretrained`.
    """
    checkpoint = merged or model
    options |= pretrained_options(checkpoint, revision)
    options |= {"config": config, "output_loading_info": True, "use_kernels": False}
    with explain_loading_errors(checkpoint):
        libraries.forbid_hub_kernels()
        network, report = loader.from_pretrained(checkpoint.hub_id_or_folder, **options)
        if any(name != strip_wrappers(name) for name in report["unexpected_keys"]):
            # The checkpoint was saved from inside torch.compile or DistributedDataParallel, so some of its names
            # matched no weight. Load it again without their prefixes.
            del network
            network, report = loader.from_pretrained(
                checkpoint.hub_id_or_folder, key_mapping=_WRAPPER_PREFIXES, **options
            )
            network._weight_conversions = None  # Otherwise saving it would put the wrappers' names back.
        # The weights are memory-mapped from their files, and a user's folder may be overwritten. So the weights are
        # copied, unless the network is too large for one device and has to go on reading the files.
        # `model.files`, a record of the hashed files, is set only for a model that the user gave as a local folder.
        is_in_users_folder = model.files and merged is None
        # A `device_map` gives each module's device by the module's name. The name "" stands for the whole network.
        device_map = options.get("device_map")
        is_on_one_device = not device_map or "" in device_map
        if is_in_users_folder and is_on_one_device:
            _copy_out_of_files(network)
    model.require_unchanged()  # Raises if its files have changed since they were hashed.
    _require_none_missing(model.name, network, report, may_lack)
    stray_weights.require_all_placed(model.name, network, report["unexpected_keys"], left_out)
    return network


def strip_wrappers(name: str) -> str:
    """Return a weight's name without what torch.compile and DistributedDataParallel add to it."""
    return re.sub("|".join(_WRAPPER_PREFIXES), "", name)


def _copy_out_of_files(network: Any) -> None:
    """Copy weights that are memory-mapped from files, which would change or crash if those were overwritten."""
    import torch

    for weights in (*network.parameters(), *network.buffers()):
        if weights.device.type == "cpu" and type(weights) in (torch.nn.Parameter, torch.Tensor):
            weights.data = weights.data.clone()


def _require_none_missing(model_name: str, network: Any, report: dict[str, Any], may_lack: tuple[str, ...]) -> None:
    """Raise if `report`, from `from_pretrained`, shows that weights which matter were filled at random."""
    not_loaded = list(report["missing_keys"])
    not_loaded += [mismatch[0] for mismatch in report["mismatched_keys"]]
    # The pooler, BERT's layer above [CLS], affects no hidden state.
    missing = sorted(name for name in not_loaded if "pooler" not in name and not name.startswith(may_lack))
    if not missing:
        return
    unexpected = sorted(report["unexpected_keys"])
    hint = f" It holds weights under other names ({join_names(unexpected, 2)})." if unexpected else ""
    failure = MissingWeightsError(
        f"The model {model_name} lacks {len(missing)} weights ({join_names(missing, 2)}), which would be filled at "
        f"random.{hint} Save the whole model again with save_pretrained()."
    )
    failure.only_head_is_missing = not any(name.startswith(f"{network.base_model_prefix}.") for name in missing)
    raise failure
