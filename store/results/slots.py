"""A slot: what one result is about. With its task and part, it is the result's key."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from probestore.store.hashing import digest

MODEL_DIMENSIONS = ("model", "other_model")  # Those whose values are names of models.


@dataclass(frozen=True)
class Slot:
    """A value for each of an analysis's dimensions. Those that it does not have are "" or None."""

    corpus: str = ""
    model: str = ""
    language: str = ""
    pooling: str = ""
    layer: int | None = None
    probe: str = ""
    seed: int | None = None
    own: Mapping[str, str | int | float] = field(default_factory=dict)  # Any other dimensions, by name.

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> "Slot":
        common = {name: value for name, value in values.items() if name in _COMMON}
        return cls(**common, own={name: value for name, value in values.items() if name not in _COMMON})

    @property
    def values(self) -> dict[str, Any]:
        """The dimensions that it has, by name."""
        every = {**{name: getattr(self, name) for name in _COMMON}, **self.own}
        return {name: value for name, value in every.items() if value is not None and value != ""}

    @cached_property
    def digest(self) -> str:
        return digest(self.values)

    def at(self, **values: Any) -> "Slot":
        """This slot with further or other values."""
        return self.from_values(self.values | values)

    def without(self, *names: str) -> "Slot":
        return self.at(**dict.fromkeys(names))


_COMMON = [entry.name for entry in fields(Slot) if entry.name != "own"]
