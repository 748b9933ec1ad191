"""Holds all that is needed to load one network: which model, at which revision, and with which settings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from probestore.core.resources.models import Model
from probestore.core.settings.study import Study
from probestore.extract.models.loading import checkpoints
from probestore.extract.models.loading.model_configs import get_quantisation


@dataclass(frozen=True)
class ModelSource:
    """A checkpoint to run, or its untrained twin: the same architecture with random weights, which is a baseline."""

    model: Model
    revision: str  # The hub commit to load. It is not used to load a local folder.
    study: Study  # The user's settings, which give the device, the precision and the memory limit.
    untrained: bool = False  # Whether to run the twin.
    with_head: bool = False  # Whether the language-model head runs too.
    fp32_reason: str = ""  # If set, the reason why `--precision auto` must not try a 16-bit type for speed.

    @property
    def name(self) -> str:
        """How a message starts when it speaks of this network."""
        return f"The twin of {self.model.name}" if self.untrained else self.model.name

    @cached_property
    def config(self) -> Any:
        """The model's transformers configuration."""
        return checkpoints.load_config(self.model, self.revision)

    @property
    def quantisation_method(self) -> str:
        """The quantisation method, such as "fp8" or "bitsandbytes", or "" for plain weights. A twin's are plain."""
        if self.untrained:
            return ""
        settings = get_quantisation(self.config)
        if not settings:
            return ""
        return str(settings.get("quant_method", "quantised"))
