"""Builds a model on torch's meta device, where tensors have shapes and types but take no memory.

Before any weight is read, this settles which modules a run needs, which type each weight has, and how large they are.
`placement.py` plans memory from it, and `weights.py` then loads only the weights that the meta model has.

The *head* is the output layer that predicts tokens, not an attention head. The *pooler* is the layer that BERT and its
kin put above [CLS]. A `ModelSource` names the checkpoint to build, and gives its configuration.
"""

import sys
from collections.abc import Iterable
from typing import Any, Self

import torch
import transformers

from probestore.extract.models.hardware import DTYPES
from probestore.extract.models.loading.model_configs import get_text_config, is_decoder
from probestore.extract.models.loading.plain_weights import build_network
from probestore.extract.models.loading.source import ModelSource

# The tests check that these give the hidden states of plain transformers. Any other is tried out when it is loaded.
_TESTED_ARCHITECTURES = {
    "bert", "bloom", "camembert", "distilbert", "gemma", "gemma2", "gemma3_text", "gpt2", "llama", "mistral",
    "mixtral", "modernbert", "mt5", "qwen2", "qwen3", "roberta", "t5", "xlm-roberta",
}  # fmt: skip


class MetaModel:
    """A meta-device model: a network with no weights, and where its parts are. Make one with a class method.

    A path is a dotted name that `network.get_submodule` takes, and so it finds the same part in the loaded network.

    Attributes
    ----------
    network
        The transformers model, on the meta device.
    loader
        The Auto class that built it.
    untrimmed_bytes, untrimmed_names
        The size and the names of the weights, before any module was dropped or any type changed.
    has_head
        Whether the language-model head runs too.
    text_path
        The path of the part that turns token ids into hidden states.
    layers_path
        The path of the list of transformer layers, or "" if there is no such list.
    kept_layers
        How many of the layers run, or None if all do.
    embedding_paths
        The paths of the modules that hold the token embeddings. A model that is too large for its device leaves that
        matrix in the checkpoint's file, and reads only the rows that it needs. The list is empty if that cannot work,
        as when the head multiplies by the whole matrix.
    vocabulary_size
        How many token ids the embeddings have rows for. It is `sys.maxsize` in a model without such a matrix.
    """

    def __init__(self, source: ModelSource, loader: Any, dtype: torch.dtype) -> None:
        self.config = source.config
        self.text_config = get_text_config(source.config)
        self.loader = loader
        self.dtype = dtype
        self.has_head = source.with_head
        with torch.device("meta"):
            self.network = build_network(source.model, source.revision, loader, source.config, dtype)
        self.untrimmed_bytes = count_bytes(self.network.parameters())
        self.untrimmed_names = list(self.network.state_dict())
        self.text_path = self._find_path(self._find_text_part())
        self.layers_path = self._find_layers_path()
        self.kept_layers: int | None = None
        self.embedding_paths = self._find_embedding_paths()
        self.vocabulary_size = (
            len(self.network.get_submodule(self.embedding_paths[0]).weight) if self.embedding_paths else sys.maxsize
        )

    @classmethod
    def for_vectors(cls, source: ModelSource, precision: str, last_layer: int | None) -> Self:
        """Build what is needed to read hidden states up to `last_layer`, or at every layer if that is None.

        The weights of matrix products get `precision`. Norms, the residual stream and any head stay in float32.
        """
        loader = _choose_class_with_head(source.config) if source.with_head else _choose_headless_class(source.config)
        meta_model = cls(source, loader, torch.float32)
        if last_layer is not None and last_layer < len(meta_model.layers):
            if meta_model.is_tested_architecture:
                meta_model.kept_layers = max(1, last_layer)
            else:
                # An untested architecture's states may have to come from `output_hidden_states`, whose last entry has
                # been through any final norm. With one more layer, the state that is needed is not that last entry.
                meta_model.kept_layers = last_layer + 1
        meta_model._trim(meta_model.network)
        part_to_narrow = meta_model.layers if source.with_head else meta_model.network
        for parameter in _list_matmul_weights(part_to_narrow):
            parameter.data = parameter.data.to(DTYPES[precision])
        # Tied weights are those that two modules share, as a head and the embeddings often do.
        if source.with_head and meta_model.network.all_tied_weights_keys:
            meta_model.embedding_paths = []  # The head multiplies by the whole embedding matrix.
        return meta_model

    @classmethod
    def for_sampling(cls, source: ModelSource, precision: str) -> Self:
        """Build a whole causal language model in `precision`, to generate text with."""
        meta_model = cls(source, transformers.AutoModelForCausalLM, DTYPES[precision])
        # The output layer is needed too, and may multiply by the whole embedding matrix.
        meta_model.text_path = ""
        meta_model.embedding_paths = []
        return meta_model

    @property
    def is_tested_architecture(self) -> bool:
        """Whether this project's tests cover the architecture, in transformers' code and not in custom code."""
        is_built_in = type(self.network).__module__.startswith("transformers.")
        return is_built_in and self.text_config.model_type in _TESTED_ARCHITECTURES

    @property
    def layers(self) -> torch.nn.ModuleList:
        """The transformer layers, or an empty list if they could not be found."""
        return self.network.get_submodule(self.layers_path) if self.layers_path else torch.nn.ModuleList()

    @property
    def embedding_bytes(self) -> int:
        """The size of the token embeddings in bytes, or 0 if `embedding_paths` is empty."""
        return self.network.get_submodule(self.embedding_paths[0]).weight.nbytes if self.embedding_paths else 0

    def set_embedding_dtype(self, dtype: torch.dtype) -> None:
        """Have the token embeddings loaded in `dtype`."""
        for path in self.embedding_paths:
            embedding = self.network.get_submodule(path)
            embedding.weight.data = embedding.weight.data.to(dtype)

    def list_optional_weights(self) -> tuple[str, ...]:
        """Return the names of the weights that a checkpoint may lack: unused ones, and those that a formula gives."""
        running_part = self.network if self.has_head else self.network.get_submodule(self.text_path)
        used_ids = {id(parameter) for parameter in running_part.parameters()}
        names = []
        for path, module in self.network.named_modules(remove_duplicate=False):
            for name, parameter in module.named_parameters(recurse=False):
                if id(parameter) not in used_ids or "Sinusoidal" in type(module).__name__:
                    names.append(f"{path}.{name}")
        return tuple(names)

    def apply_to(self, network: Any) -> None:
        """Give another network of the same class the modules and the weight types of this one."""
        self._trim(network)
        for name, parameter in network.named_parameters():
            parameter.data = parameter.data.to(self.network.get_parameter(name).dtype)

    def make_trimmed_class(self) -> Any:
        """Return a subclass of the network's class whose constructor ends with `apply_to`.

        `from_pretrained` reads only the weights that a network has, each in the type that it has there. So loading
        with this class never brings a dropped layer, or a wider copy of a weight, into memory.
        """
        original_class = type(self.network)

        def initialise(network: Any, *arguments: Any, **keywords: Any) -> None:
            original_class.__init__(network, *arguments, **keywords)
            self.apply_to(network)

        # transformers looks things up by a class's name and module, so the subclass keeps both.
        members = {"__init__": initialise, "__module__": original_class.__module__}
        return type(original_class.__name__, (original_class,), members)

    def _trim(self, network: Any) -> None:
        """Drop the layers that do not run: later ones, a translator's decoder, a vision tower and the pooler."""
        used_modules = set(network.get_submodule(self.text_path).modules())
        for module in list(network.modules()):
            if isinstance(module, torch.nn.ModuleList) and module not in used_modules:
                del module[:]
        if self.kept_layers is not None:
            del network.get_submodule(self.layers_path)[self.kept_layers :]
        # Other architectures may call their pooler without checking for None.
        if self.is_tested_architecture and hasattr(network, "pooler"):
            network.pooler = None
        # transformers lists the pairs of weights that share one tensor. Drop the pairs that have lost a member.
        remaining = network.state_dict()
        remaining_ties = {}
        for name, tied_name in network.all_tied_weights_keys.items():
            if name in remaining and tied_name in remaining:
                remaining_ties[name] = tied_name
        network.all_tied_weights_keys = remaining_ties

    def _find_text_part(self) -> Any:
        """Return the module that turns token ids into hidden states, without any head, decoder or vision tower."""
        if self.config.is_encoder_decoder or _was_saved_as_encoder(self.config):
            return self.network.get_encoder()
        if self.has_head:
            if self.loader is transformers.AutoModelForMaskedLM:
                return self.network.base_model
            return self.network.base_model.get_decoder()
        is_text_only = self.text_config is self.config
        return self.network if is_text_only else self.network.get_decoder()

    def _find_path(self, part: Any) -> str:
        return next(path for path, module in self.network.named_modules() if module is part)

    def _find_layers_path(self) -> str:
        """Return the path of the largest module list with one entry for each layer, or "" if there is none."""
        layer_count = getattr(self.text_config, "num_hidden_layers", None)
        candidates = []
        for module in self.network.get_submodule(self.text_path).modules():
            if isinstance(module, torch.nn.ModuleList) and len(module) == layer_count:
                candidates.append(module)
        if not candidates:
            return ""
        largest = max(candidates, key=lambda modules: count_bytes(modules.parameters()))
        return self._find_path(largest)

    def _find_embedding_paths(self) -> list[str]:
        """Return the path of each module that holds the matrix of token embeddings."""
        try:
            embedding = self.network.get_submodule(self.text_path).get_input_embeddings()
        except NotImplementedError:  # CANINE hashes its characters.
            return []
        matrix = getattr(embedding, "weight", None)
        paths = []
        for path, module in self.network.named_modules():
            if isinstance(module, torch.nn.Embedding) and module.weight is matrix:
                paths.append(path)
        return paths


def count_bytes(tensors: Iterable[torch.Tensor]) -> int:
    """Return the memory that some tensors take, or would take if they were not on the meta device."""
    return sum(tensor.nbytes for tensor in tensors)


def _was_saved_as_encoder(config: Any) -> bool:
    """Return whether a checkpoint is the encoder of a T5 model, saved without its decoder."""
    return config.model_type in ("t5", "mt5", "umt5", "t5gemma") and not config.is_encoder_decoder


def _choose_headless_class(config: Any) -> Any:
    """Return the Auto class with no head and, where transformers offers that, with no translator's decoder."""
    # T5Gemma's encoder class refuses a whole model's configuration.
    has_encoder_class = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING and config.model_type != "t5gemma"
    if _was_saved_as_encoder(config) or (config.is_encoder_decoder and has_encoder_class):
        return transformers.AutoModelForTextEncoding
    return transformers.AutoModel


def _choose_class_with_head(config: Any) -> Any:
    return transformers.AutoModelForCausalLM if is_decoder(config) else transformers.AutoModelForMaskedLM


def _list_matmul_weights(network: torch.nn.Module) -> list[torch.nn.Parameter]:
    """Return the parameters of linear layers and of experts, except those that an embedding shares."""
    embedding_ids = {id(module.weight) for module in network.modules() if isinstance(module, torch.nn.Embedding)}
    parameters = []
    for module in network.modules():
        class_name = type(module).__name__
        if isinstance(module, torch.nn.Linear) or class_name == "Conv1D" or "Expert" in class_name:  # Conv1D: GPT-2.
            for parameter in module.parameters(recurse=False):
                if id(parameter) not in embedding_ids:
                    parameters.append(parameter)
    return parameters
