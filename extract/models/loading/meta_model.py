"""A model's modules with no weights in them: which ones a run needs, in which types, and how large they are."""

import sys
from collections.abc import Iterable
from typing import Any

import torch
import transformers

from probestore.extract.models.hardware import DTYPES
from probestore.extract.models.loading.model_configs import get_text_config, is_decoder
from probestore.extract.models.loading.plain_weights import build_network
from probestore.extract.models.loading.source import Source

# The tests hold these to plain transformers. Any other architecture is tried out when it is loaded.
_FAMILIAR = {
    "bert", "bloom", "camembert", "distilbert", "gemma", "gemma2", "gemma3_text", "gpt2", "llama", "mistral",
    "mixtral", "modernbert", "mt5", "qwen2", "qwen3", "roberta", "t5", "xlm-roberta",
}  # fmt: skip


class Skeleton:
    """`network` is on the meta device. Paths lead from it: `text` reads the text, and `stack` lists its layers."""

    def __init__(self, source: Source, loader: Any, dtype: torch.dtype) -> None:
        self.config, self.loader, self.dtype = source.config, loader, dtype
        with torch.device("meta"):
            self.network = build_network(source.model, source.revision, loader, source.config, dtype)
        self.whole_bytes = size_of(self.network.parameters())
        self.whole_names = list(self.network.state_dict())
        self.text_config = get_text_config(source.config)
        self.has_head = source.with_head
        self.text = self._path_of(self._text_part())
        self.stack = self._find_stack()
        self.kept_layers: int | None = None  # None keeps them all.
        self.tables = self._find_tables()
        self.vocabulary = len(self.network.get_submodule(self.tables[0]).weight) if self.tables else sys.maxsize

    @classmethod
    def for_vectors(cls, source: Source, precision: str, last_layer: int | None) -> "Skeleton":
        """Matrix products are narrowed to `precision`. Norms, the residual stream and any head stay in float32."""
        loader = _loader_with_head if source.with_head else _loader_for_vectors
        skeleton = cls(source, loader(source.config), torch.float32)
        if last_layer is not None:
            # The last state may follow a final norm. Unless states are read from the layers, that takes one to spare.
            wanted = max(1, last_layer) if skeleton.is_familiar else last_layer + 1
            skeleton.kept_layers = wanted if last_layer < len(skeleton.layers) else None
        skeleton.trim(skeleton.network)
        for parameter in _products(skeleton.layers if source.with_head else skeleton.network):
            parameter.data = parameter.data.to(DTYPES[precision])
        if source.with_head and skeleton.network.all_tied_weights_keys:
            skeleton.tables = []  # The head multiplies by the whole table.
        return skeleton

    @classmethod
    def for_sampling(cls, source: Source, precision: str) -> "Skeleton":
        skeleton = cls(source, transformers.AutoModelForCausalLM, DTYPES[precision])
        # The output layer is needed too, and may multiply by the whole table of embeddings.
        skeleton.text, skeleton.tables = "", []
        return skeleton

    @property
    def is_familiar(self) -> bool:
        is_built_in = type(self.network).__module__.startswith("transformers.")
        return is_built_in and self.text_config.model_type in _FAMILIAR

    @property
    def layers(self) -> torch.nn.ModuleList:
        return self.network.get_submodule(self.stack) if self.stack else torch.nn.ModuleList()

    @property
    def table_bytes(self) -> int:
        return size_of(self.network.get_submodule(path).weight for path in self.tables[:1])

    def store_tables_as(self, dtype: torch.dtype) -> None:
        for table in map(self.network.get_submodule, self.tables):
            table.weight.data = table.weight.data.to(dtype)

    def may_lack(self) -> tuple[str, ...]:
        """The weights that no text passes through, and those that a formula gives."""
        running = self.network if self.has_head else self.network.get_submodule(self.text)
        used = {id(parameter) for parameter in running.parameters()}
        return tuple(
            f"{path}.{name}"
            for path, module in self.network.named_modules(remove_duplicate=False)
            for name, parameter in module.named_parameters(recurse=False)
            if id(parameter) not in used or "Sinusoidal" in type(module).__name__
        )

    def trim(self, network: Any) -> None:
        """Drop the layers that do not run: later ones, a translator's decoder, a vision tower and the pooler."""
        used = set(network.get_submodule(self.text).modules())
        for module in list(network.modules()):
            if isinstance(module, torch.nn.ModuleList) and module not in used:
                del module[:]
        if self.kept_layers is not None:
            del network.get_submodule(self.stack)[self.kept_layers :]
        if self.is_familiar and hasattr(network, "pooler"):  # Others may call theirs whatever it is.
            network.pooler = None
        names, ties = network.state_dict(), network.all_tied_weights_keys
        network.all_tied_weights_keys = {one: other for one, other in ties.items() if one in names and other in names}

    def reshape(self, network: Any) -> None:
        """Make a network of the same class like this skeleton."""
        self.trim(network)
        for name, parameter in network.named_parameters():
            parameter.data = parameter.data.to(self.network.get_parameter(name).dtype)

    def as_class(self) -> Any:
        """The network's class, with `reshape` as the last step of building it.

        `from_pretrained` reads only the weights that a network has, each in the type that it has there.
        """
        plain = type(self.network)

        def build(network: Any, *arguments: Any, **keywords: Any) -> None:
            plain.__init__(network, *arguments, **keywords)
            self.reshape(network)

        # transformers looks things up by a class's name and module.
        return type(plain.__name__, (plain,), {"__init__": build, "__module__": plain.__module__})

    def _text_part(self) -> Any:
        if self.config.is_encoder_decoder or _was_saved_as_encoder(self.config):
            return self.network.get_encoder()
        if self.has_head:
            is_masked = self.loader is transformers.AutoModelForMaskedLM
            return self.network.base_model if is_masked else self.network.base_model.get_decoder()
        return self.network if self.text_config is self.config else self.network.get_decoder()

    def _path_of(self, wanted: Any) -> str:
        return next(path for path, module in self.network.named_modules() if module is wanted)

    def _find_stack(self) -> str:
        count = getattr(self.text_config, "num_hidden_layers", None)
        lists = [
            module
            for module in self.network.get_submodule(self.text).modules()
            if isinstance(module, torch.nn.ModuleList) and len(module) == count
        ]
        return self._path_of(max(lists, key=lambda found: size_of(found.parameters()))) if lists else ""

    def _find_tables(self) -> list[str]:
        """The table of token embeddings, under each name that it has."""
        try:
            table = self.network.get_submodule(self.text).get_input_embeddings()
        except NotImplementedError:  # CANINE hashes its characters.
            return []
        return [
            path
            for path, module in self.network.named_modules()
            if isinstance(module, torch.nn.Embedding) and module.weight is getattr(table, "weight", None)
        ]


def size_of(tensors: Iterable[torch.Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def _was_saved_as_encoder(config: Any) -> bool:
    return config.model_type in ("t5", "mt5", "umt5", "t5gemma") and not config.is_encoder_decoder


def _loader_for_vectors(config: Any) -> Any:
    # T5Gemma's encoder class refuses a whole model's configuration.
    can_go_alone = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING and config.model_type != "t5gemma"
    if _was_saved_as_encoder(config) or (config.is_encoder_decoder and can_go_alone):
        return transformers.AutoModelForTextEncoding
    return transformers.AutoModel


def _loader_with_head(config: Any) -> Any:
    return transformers.AutoModelForCausalLM if is_decoder(config) else transformers.AutoModelForMaskedLM


def _products(network: torch.nn.Module) -> list[torch.nn.Parameter]:
    """The weights of linear layers and of experts, unless an embedding shares them."""
    shared = {id(module.weight) for module in network.modules() if isinstance(module, torch.nn.Embedding)}
    return [
        parameter
        for module in network.modules()
        if isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D" or "Expert" in type(module).__name__
        for parameter in module.parameters(recurse=False)
        if id(parameter) not in shared
    ]
