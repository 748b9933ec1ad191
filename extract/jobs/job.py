"""`Job`: one model's pass over one split, and the rules for which stored vectors it can reuse.

The store keeps vectors in *groups*: one for each model, split and pooling, in several versions if the weights, the text
or the precision have changed. A job compares the group that it would make with those that are stored. It adds to a
stored one if that holds the same vectors, and otherwise starts a new one beside it.

- A group is *published* once all its blocks (ranges of rows) are written. `published` is that time, or 0 until then.
- A group is *outdated* if an earlier version of the extraction code made it.
- The *store* is the folder of vectors and results, which a `Repository` reads and writes.
- The precision `auto` lets the model run in a 16-bit type if a *sample*, a few rows, comes out nearly as in fp32.
  A group's `matches_fp32` says that it was made in fp32, or passed such a check.
- A *study* is the command's settings.
- A split's *unit* is what gets a vector: "word" or "sentence". A *pooling* makes that vector from its subwords.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from probestore.core.settings.study import Study
from probestore.extract.corpora.loading import Split
from probestore.extract.jobs.blocks import missing_layers_by_block
from probestore.extract.jobs.fp32_reasons import uses_16_bits
from probestore.extract.models.extractor import Extractor
from probestore.store.records import EXTRACTION_VERSION, SECOND_TEXT, Group, PassKey, Provenance, Tokens
from probestore.store.repository import GroupWriter, Repository

# The type that each unit is stored in. Sentence vectors are few, and can lie so close that float16 would blur them.
_STORED_DTYPES = {"word": "float16", "sentence": "float32"}


@dataclass(frozen=True, kw_only=True)
class Job:
    """One pass of a model or a baseline over one split. It gives a group of vectors for each pooling.

    Attributes
    ----------
    extractor
        The model or baseline, before it is loaded.
    tokens
        Any tokenizer file or language tag that this split needs in place of the default.
    recorded_settings, settings_name
        The settings that would run this job again, and the name of their file in the store.
    temporary
        Whether `run --discard-vectors` may delete the vectors once they are analysed.
    only_for_steering
        Whether `steer` asked for the vectors. It stores one split alone, which would be of no use to an analysis.
    fp32_because
        The reason why `--precision auto` must use fp32 for this job (its model is a LoRA adapter, say), or "".
    single_text
        "first_text" or "second_text" if the model is to read only that text of each pair, and otherwise "".
    """

    extractor: Extractor
    split: Split
    study: Study
    poolings: list[str]
    tokens: Tokens
    recorded_settings: dict[str, Any]
    settings_name: str
    temporary: bool = False
    only_for_steering: bool = False
    fp32_because: str = ""
    single_text: str = ""

    @property
    def table(self) -> pd.DataFrame:
        """The split's rows, with the text that the model is to read."""
        table = self.split.table
        if not self.single_text:
            return table
        column = SECOND_TEXT if self.single_text == SECOND_TEXT else "text"
        return table[["sentence"]].assign(text=table[column])

    @property
    def key(self) -> PassKey:
        """The model, corpus, language, split and unit. The store locks vectors by this key."""
        split = self.split
        return PassKey(self.extractor.name, split.corpus, split.language, split.name, self.single_text or split.unit)

    @property
    def layers(self) -> list[int]:
        """The layers to store."""
        return self.extractor.layers(self.study)

    @property
    def precision(self) -> str:
        """The type that the model must have run in, or `auto` for any type that agrees with fp32."""
        if self.extractor.ignores_precision:
            return "auto"
        # A baseline, such as a model's copy with random weights, may serve other models too. Making its vectors again
        # in fp32 would hide those models' stored results.
        if self.fp32_because and not self.extractor.baseline:
            return "fp32"
        return self.study.precision

    def writers(self, repository: Repository, force_float32: bool = False) -> list[GroupWriter]:
        """Return a writer for each pooling. This writes nothing, so callers also use it to see what is missing.

        `force_float32` stores the vectors as float32, for when a value has proved too large for float16.
        """
        return [self._make_writer(repository, self._new_group(pooling), force_float32) for pooling in self.poolings]

    def groups_to_recheck(self, repository: Repository) -> list[Group]:
        """Return the stored groups that fail `_is_trusted`, but could be reused if a new sample agrees with them."""
        groups = []
        for pooling in self.poolings:
            new = self._new_group(pooling)
            stored = repository.every_version_of(new.key, unfinished=True)
            compatible = [old for old in stored if self._is_compatible(old, new)]
            if any(_is_trusted(old, new) for old in compatible):
                continue  # The job can use that group as it is, so no other needs a check.
            published = repository.every_version_of(new.key)
            # Layers deleted by `probestore prune` cannot be checked, yet a passed check would cover their results.
            groups += [old for old in published if old in compatible and not old.pruned]
        return groups

    def _make_writer(self, repository: Repository, new: Group, force_float32: bool) -> GroupWriter:
        """Return a writer that adds to the closest reusable group, or that starts the `new` one if there is none.

        A group's `identity` holds what determines its vectors besides the text, such as the weights and the requested
        precision. Its `known_layers` are those that it holds, and those that `prune` has deleted from it.
        """
        stored = repository.every_version_of(new.key, unfinished=True)
        reusable = [old for old in stored if self._is_compatible(old, new) and _is_trusted(old, new)]
        predecessors = [old for old in stored if old.published and _has_same_input(old, new)]
        layers = set(self.layers)
        if not any(old.published for old in reusable):
            # The user must not lose layers through a replacement that they did not ask for. If an outdated group has
            # layers 0 to 12 and this job wants only layer 8, all thirteen are made again.
            layers |= _layers_of([old for old in predecessors if self._is_replaced_unasked(old)])

        group = new
        if reusable:
            closest = max(reusable, key=partial(_rank_for_reuse, new, layers))
            reusable = [old for old in reusable if old.identity == closest.identity]  # These differ only in dtype.
            widest = max(reusable, key=lambda old: old.dtype)  # "float32" sorts after "float16".
            # Earlier extraction code stored sentence vectors as float16. The check against a new sample covered only
            # the layers that were stored, so a job that wants further layers makes the group again as float32.
            if new.dtype > widest.dtype and not layers <= set(widest.known_layers):
                force_float32 = True
            matches_fp32 = widest.matches_fp32 and new.matches_fp32
            group = replace(widest, settings=new.settings, temporary=self.temporary, matches_fp32=matches_fp32)

        if any(old.layers and not old.temporary for old in predecessors):
            group = replace(group, temporary=False)  # What replaces permanent vectors is permanent too.
        was_extracted = any(not old.only_for_steering for old in predecessors)
        group = replace(group, only_for_steering=self.only_for_steering and not was_extracted)
        if force_float32 or group.dtype == "float32":
            # A float32 group takes the place of its float16 version, so it needs all that version's layers.
            layers |= _layers_of([old for old in reusable if old.published])
            group = replace(group, dtype="float32")
        return repository.group_writer(group, sorted(layers))

    def _is_replaced_unasked(self, old: Group) -> bool:
        """Return whether a group is replaced unasked: because it is outdated, or is 16-bit under `--precision auto`."""
        return old.is_outdated or (self.study.precision == "auto" and uses_16_bits(old.provenance.precision))

    def _is_compatible(self, old: Group, new: Group) -> bool:
        """Return whether a stored group has the same weights, text and tokenisation, and a precision that will do."""
        return (
            _has_same_input(old, new)
            and old.tokens == new.tokens
            and old.identity.get("values") == new.identity.get("values")  # Hashes vectors that were made elsewhere.
            and self._accepts_precision(old, new)
        )

    def _accepts_precision(self, old: Group, new: Group) -> bool:
        """Return whether a stored group was made in a precision that serves this job.

        A group's identity holds the precision that was asked for, and its provenance the one that the model ran in.
        """
        requested = new.identity["precision"]
        if requested in ("auto", old.identity["precision"]):
            return True
        if requested != old.provenance.precision:
            return False
        # The group was made under `auto`, which chose the very type that is asked for now. `auto` compared its 16-bit
        # layers with fp32, and this job would not. So the job may read those layers, but must add no others.
        return requested == "fp32" or set(self.layers) <= set(old.known_layers)

    def _new_group(self, pooling: str) -> Group:
        """Return the group that this job would make in an empty store."""
        extractor = self.extractor
        model_info = extractor.model_info
        split = self.split
        identity: dict[str, Any] = {
            "revision": model_info.revision,  # The hub commit, or a hash of the model's files.
            "options": model_info.options,  # A hash of its tokenizer options and length limit.
            "precision": self.precision,
        }
        identity |= self.tokens.as_identity()
        if model_info.is_versioned:  # Whether a change to the extraction code can alter its vectors.
            identity["extraction"] = EXTRACTION_VERSION
        return Group(
            model=extractor.name,
            corpus=split.corpus,
            language=split.language,
            split=split.name,
            unit=self.key.unit,
            pooling=pooling,
            text_hash=split.items.text_hash,
            identity=identity,
            rows=len(split.table),
            dim=model_info.dim,
            depth=model_info.depth,
            block_rows=extractor.block_rows(split.unit),
            dtype=_STORED_DTYPES[split.unit],
            provenance=Provenance(model_info, extractor.baseline, split.settings.normalise, extractor.training),
            settings={self.settings_name: split.text_hashes},
            temporary=self.temporary,
            matches_fp32=self.precision in ("auto", "fp32"),
        )


def _has_same_input(old: Group, new: Group) -> bool:
    """Return whether two groups come from the same weights and the same text."""
    has_same_weights = all(old.identity.get(name) == new.identity.get(name) for name in ("revision", "options"))
    return has_same_weights and old.text_hash == new.text_hash


def _is_trusted(old: Group, new: Group) -> bool:
    """Return whether a compatible group can be reused without a check. Most can, whichever device made them.

    The exceptions are an outdated group and, under `auto`, a 16-bit one that was never compared with fp32.
    """
    is_unchecked_16_bit = uses_16_bits(old.provenance.precision) and not old.matches_fp32
    if new.identity["precision"] == "auto" and is_unchecked_16_bit:
        return False
    return not old.is_outdated


def _rank_for_reuse(new: Group, layers: set[int], old: Group) -> tuple[int, bool, float]:
    """Rank a stored group: by how many of `layers` it has, then by the same requested precision, then by recency."""
    layers_present = len(layers & set(old.known_layers)) if old.published else 0
    # `published` is the time at which the group was finished, so the latest ranks highest.
    return layers_present, old.identity["precision"] == new.identity["precision"], old.published


def _layers_of(groups: Sequence[Group]) -> set[int]:
    """Return the layers that any of the groups holds."""
    layers: set[int] = set()
    for group in groups:
        layers.update(group.layers)
    return layers


def missing_layers(jobs: Sequence[Job], repository: Repository) -> set[int]:
    """Return the layers that any of the jobs has yet to compute, for any block."""
    layers: set[int] = set()
    for job in jobs:
        for layers_of_block in missing_layers_by_block(job.writers(repository)).values():
            layers.update(layers_of_block)
    return layers


def last_missing_layer(jobs: Sequence[Job], repository: Repository) -> int:
    """Return the deepest layer that any of the jobs lacks, or 0. The model need not be loaded beyond it."""
    return max(missing_layers(jobs, repository), default=0)
