"""`Extractor`: anything that gives vectors to the store, described without loading it.

Extraction treats a pretrained model, its untrained twin, the BiLSTM baseline and imported vectors alike. It plans from
an `Extractor`, and calls `load` for an `Encoder` only if the store lacks some vectors. `model_kinds.py` makes them.

- The *store* is the folder of vectors and results, and a *study* is the run's settings.
- A *twin* is a model's copy with random weights.
- A *unit* is what gets a vector, "word" or "sentence", and a *pooling* makes that vector from subwords.

*Imported* vectors are those that the user computed elsewhere.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from probestore.core.settings.study import Study
from probestore.core.tasks.units import POOLINGS
from probestore.extract.models.encoder import Encoder
from probestore.store.records import ModelInfo, Training, Weights

if TYPE_CHECKING:
    from probestore.extract.models.runtime.footprint import Footprint

# A block is a run of rows that is computed and written together.
_SENTENCES_PER_BLOCK = 256
_MIN_WORDS_PER_BLOCK = 256
_MAX_WORDS_PER_BLOCK = 8192
_MAX_VALUES_PER_BLOCK = 2**27
# The poolings that are stored by default, for each unit. Only a decoder's last subword has seen the whole text.
_ENCODER_POOLINGS = {"word": ["first"], "sentence": ["first", "mean"]}
_DECODER_POOLINGS = {"word": ["last"], "sentence": ["last", "mean"]}


@dataclass(frozen=True, kw_only=True)
class Extractor:
    """A model, a baseline or a set of imported vectors, before it is loaded.

    Attributes
    ----------
    name
        The name that its vectors are stored under.
    model_info
        Its architecture, its `depth` (the number of layers, counting the embeddings) and its `dim` (a vector's length).
    load
        Takes the last layer that is needed and a precision, and returns the loaded `Encoder`.
    weights, training
        Records of the model's version (with no tensors), and of what it was trained on. Both are None for a baseline,
        whose name alone identifies it.
    baseline
        Which untrained baseline it is, the twin or the BiLSTM, or "" if it is neither.
    only_pooling
        The name of its single pooling, if it offers no choice of them.
    ignores_precision
        Whether `--precision` has no effect on it.
    activity
        The verb on its progress bar.
    estimate_memory
        Takes the last layer, the precision and the bytes of one block, and returns the memory and disk that a run
        needs. It is None where that is negligible.
    require_unchanged
        Raises if the files that it is loaded from have changed since they were hashed.
    """

    name: str
    model_info: ModelInfo
    load: Callable[[int, str], Encoder]
    weights: Weights | None = None
    training: Training | None = None
    baseline: str = ""
    only_pooling: str = ""
    ignores_precision: bool = False
    activity: str = "Extracting"
    estimate_memory: Callable[[int, str, int], "Footprint | None"] | None = None
    require_unchanged: Callable[[], None] = lambda: None

    def poolings(self, unit: str, study: Study, has_targets: bool = False) -> list[str]:
        """Return the poolings that the study names, or else the defaults plus those that its analyses need.

        `has_targets` says that the words are targets, one for each sentence.
        """
        if self.only_pooling:
            return [self.only_pooling]
        poolings = [name for name in study.poolings if name in POOLINGS[unit]]
        if not poolings:
            defaults = _DECODER_POOLINGS if self.model_info.decoder else _ENCODER_POOLINGS
            poolings = defaults[unit] + [name for name in study.needed_poolings if name in POOLINGS[unit]]
            if has_targets:  # Their labels are often marked by an ending, and a second vector for each costs little.
                poolings.append("last")
        return list(dict.fromkeys(poolings))

    def layers(self, study: Study) -> list[int]:
        """Return the layers to store. If the model has only one, that is stored whichever layers the study asks for."""
        all_layers = list(range(self.model_info.depth))
        if study.stored_layers is None or len(all_layers) == 1:
            return all_layers
        return sorted(set(all_layers) & set(study.stored_layers))

    def block_rows(self, unit: str) -> int:
        """Return the number of rows in a block.

        For words it is a power of two that bounds a block's memory. It does not depend on which layers are asked for.
        """
        if unit == "sentence":
            return _SENTENCES_PER_BLOCK
        rows_that_fit = _MAX_VALUES_PER_BLOCK // (self.model_info.depth * self.model_info.dim)
        power_of_two = 2 ** max(rows_that_fit.bit_length() - 1, 0)
        return min(_MAX_WORDS_PER_BLOCK, max(_MIN_WORDS_PER_BLOCK, power_of_two))
