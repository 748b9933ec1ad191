"""Which weights to run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from probestore.core.resources.models import Model
from probestore.core.settings.study import Study
from probestore.extract.models.loading import checkpoints
from probestore.extract.models.loading.model_configs import get_quantisation


@dataclass(frozen=True)
class Source:
    """A model or its untrained twin, with the study that says where and how it runs."""

    model: Model
    revision: str
    study: Study
    untrained: bool = False
    with_head: bool = False  # Whether its language-model head runs too.
    fp32_because: str = ""  # Why `auto` tries no narrow type for it, if there is a reason.

    @property
    def name(self) -> str:
        return f"The twin of {self.model.name}" if self.untrained else self.model.name

    @cached_property
    def config(self) -> Any:
        return checkpoints.load_config(self.model, self.revision)

    @property
    def quantised_by(self) -> str:
        """Such as `fp8` or `bitsandbytes`; "" for plain weights, which a twin always has."""
        settings = {} if self.untrained else get_quantisation(self.config)
        return str(settings.get("quant_method", "quantised")) if settings else ""
