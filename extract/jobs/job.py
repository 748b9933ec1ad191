"""A job: one pass of one model over one split, and the stored groups that it can carry on with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from probestore.core.settings.study import Study
from probestore.core.tasks.units import POOLINGS
from probestore.extract.corpora.loading import Split
from probestore.extract.jobs.blocks import missing_blocks
from probestore.extract.models import service
from probestore.extract.models.encoder import Encoder
from probestore.store.records import (
    EXTRACTION_VERSION,
    Group,
    ModelInfo,
    PassKey,
    Provenance,
    Tokens,
    Training,
    Weights,
)
from probestore.store.repository import GroupWriter, Repository

if TYPE_CHECKING:
    from probestore.extract.models.runtime.footprint import Footprint

_SENTENCES_A_BLOCK = 256
_MOST_WORDS_A_BLOCK = 8192
_VALUES_A_BLOCK = 2**27
_ENCODER_POOLINGS = {"word": ["first"], "sentence": ["first", "mean"]}
# Only a decoder's last subword has seen the whole word or sentence.
_DECODER_POOLINGS = {"word": ["last"], "sentence": ["last", "mean"]}
# Sentence vectors are few, and can lie so close together that float16 would blur them.
_DTYPES = {"word": "float16", "sentence": "float32"}


@dataclass(frozen=True)
class Subject:
    """A model, or a baseline that stands in the store like one."""

    name: str
    model_info: ModelInfo
    load: Callable[[int, str], Encoder]  # Takes the last layer that is needed, and a precision.
    training: Training | None
    baseline: str = ""
    weights: Weights | None = None  # None for a baseline, whose name says all about it.
    # Takes the last layer, the precision and the bytes of a block. None for one that needs no memory to speak of.
    footprint: Callable[[int, str, int], "Footprint | None"] | None = None
    require_unchanged: Callable[[], None] = lambda: None  # Stops if the files that it is loaded from have changed.

    def poolings(self, unit: str, study: Study) -> list[str]:
        if only := {"bilstm": "mean", "service": service.POOLING}.get(self.model_info.architecture):
            return [only]
        usual = (_DECODER_POOLINGS if self.model_info.decoder else _ENCODER_POOLINGS)[unit]
        named = [name for name in study.poolings if name in POOLINGS[unit]]
        needed = [name for name in study.needed_poolings if name in POOLINGS[unit]]
        return list(dict.fromkeys(named or [*usual, *needed]))

    def layers(self, study: Study) -> list[int]:
        every = list(range(self.model_info.depth))
        asked = study.stored_layers
        return every if asked is None or len(every) == 1 else sorted(set(every) & set(asked))

    def block_rows(self, unit: str) -> int:
        if unit == "sentence":
            return _SENTENCES_A_BLOCK
        # A power of two that bounds a block's memory, whichever layers are asked for.
        fitting = _VALUES_A_BLOCK // (self.model_info.depth * self.model_info.dim)
        return min(_MOST_WORDS_A_BLOCK, max(_SENTENCES_A_BLOCK, 1 << max(fitting.bit_length() - 1, 0)))


@dataclass(frozen=True)
class Job:
    """One pass of one subject over one split."""

    subject: Subject
    split: Split
    study: Study
    recorded: dict[str, Any]  # The settings that would run it again.
    recorded_as: str  # Their file's name in the store.
    temporary: bool
    tokens: Tokens
    poolings: list[str]
    fp32_because: str = ""  # Why `auto` tries no narrow type for it, if there is a reason.

    @property
    def key(self) -> PassKey:
        return PassKey(self.subject.name, self.split.corpus, self.split.language, self.split.name, self.split.unit)

    @property
    def layers(self) -> list[int]:
        return self.subject.layers(self.study)

    @property
    def precision(self) -> str:
        """The type that its vectors must have been made in, or `auto` for any that agrees with fp32."""
        if self.subject.model_info.architecture in ("bilstm", "service"):
            return "auto"
        # A twin may be shared with other models, whose results should not be set aside.
        return "fp32" if self.fp32_because and not self.subject.baseline else self.study.precision

    def writers(self, repository: Repository, widen: bool = False) -> list[GroupWriter]:
        """A writer for each pooling. It carries on with a stored group wherever that holds the same vectors."""
        return [self._writer(repository, self._new_group(pooling), widen) for pooling in self.poolings]

    def doubtful_groups(self, repository: Repository) -> list[Group]:
        """List the stored groups that would save it work, if a sample shows that they are right."""
        doubtful = []
        for new in map(self._new_group, self.poolings):
            alike = [old for old in repository.every_version_of(new.key, unfinished=True) if self._is_alike(old, new)]
            if not any(_is_trusted(old, new) for old in alike):
                # Pruned layers cannot be checked, and their results would count as right.
                doubtful += [old for old in repository.every_version_of(new.key) if old in alike and not old.pruned]
        return doubtful

    def _writer(self, repository: Repository, group: Group, widen: bool) -> GroupWriter:
        begun, layers = repository.every_version_of(group.key, unfinished=True), set(self.layers)
        fitting = [old for old in begun if self._is_alike(old, group) and _is_trusted(old, group)]
        earlier = [old for old in begun if old.published and _has_same_input(old, group)]
        if not any(old.published for old in fitting):
            layers.update(*(old.layers for old in earlier if self._replaces_unasked(old)))
        if fitting:
            closest = max(fitting, key=partial(_closeness, group, layers))
            fitting = [old for old in fitting if old.identity == closest.identity]
            widest = max(fitting, key=lambda old: old.dtype)
            # Sentences that an earlier extraction stored as float16 were checked at their own layers only.
            widen = widen or (group.dtype > widest.dtype and not layers <= set(widest.known_layers))
            matches_fp32 = widest.matches_fp32 and group.matches_fp32
            group = replace(widest, settings=group.settings, temporary=self.temporary, matches_fp32=matches_fp32)
        if any(old.layers and not old.temporary for old in earlier):  # What replaces kept vectors is kept too.
            group = replace(group, temporary=False)
        if widen or group.dtype == "float32":
            layers.update(*(old.layers for old in fitting if old.published))
            group = replace(group, dtype="float32")
        return repository.group_writer(group, sorted(layers))

    def _replaces_unasked(self, old: Group) -> bool:
        """Tell whether a group is replaced though the user named no other type. All its layers are then made again."""
        return old.is_outdated or (self.study.precision == "auto" and "16" in old.provenance.precision)

    def _is_alike(self, old: Group, new: Group) -> bool:
        """Tell whether a stored group is of the same input and tokens, and of a precision that will do."""
        wanted = new.identity["precision"]
        is_precise = wanted in ("auto", old.identity["precision"])
        if wanted == old.provenance.precision:
            # Layers in a narrow type that nothing checked must not join those that `auto` checked.
            is_precise = is_precise or wanted == "fp32" or set(self.layers) <= set(old.known_layers)
        has_same_values = old.identity.get("values") == new.identity.get("values")
        return is_precise and has_same_values and old.tokens == new.tokens and _has_same_input(old, new)

    def _new_group(self, pooling: str) -> Group:
        model_info, split = self.subject.model_info, self.split
        identity: dict[str, Any] = {"revision": model_info.revision, "options": model_info.options}
        identity |= {"precision": self.precision} | self.tokens.as_identity()
        if model_info.is_versioned:
            identity["extraction"] = EXTRACTION_VERSION
        return Group(
            model=self.subject.name,
            corpus=split.corpus,
            language=split.language,
            split=split.name,
            unit=split.unit,
            pooling=pooling,
            text_hash=split.items.text_hash,
            identity=identity,
            rows=len(split.table),
            dim=model_info.dim,
            depth=model_info.depth,
            block_rows=self.subject.block_rows(split.unit),
            dtype=_DTYPES[split.unit],
            provenance=Provenance(model_info, self.subject.baseline, split.settings.normalise, self.subject.training),
            settings={self.recorded_as: split.text_hashes},
            temporary=self.temporary,
            matches_fp32=self.precision in ("auto", "fp32"),
        )


def _has_same_input(old: Group, new: Group) -> bool:
    same_weights = all(old.identity.get(name) == new.identity.get(name) for name in ("revision", "options"))
    return same_weights and old.text_hash == new.text_hash


def _is_trusted(old: Group, new: Group) -> bool:
    """Tell whether a stored group serves with no check, so that a laptop never redoes a GPU's work."""
    is_named_narrow = new.identity["precision"] == "auto" and "16" in old.provenance.precision and not old.matches_fp32
    return not (old.is_outdated or is_named_narrow)


def _closeness(new: Group, layers: set[int], old: Group) -> tuple[int, bool, float]:
    """Among several precisions: the one with most of the layers, then the one that this very command made."""
    held = len(layers & set(old.known_layers)) if old.published else 0
    return held, old.identity["precision"] == new.identity["precision"], old.published


def pending_bytes(writers: Sequence[GroupWriter]) -> int:
    return sum(len(layers) * w.group.shard_bytes(block) for w in writers for block, layers in w.missing().items())


def last_layer(jobs: Sequence[Job], repository: Repository) -> int:
    """The last that any of the jobs lacks."""
    lacking = (layers for job in jobs for layers in missing_blocks(job.writers(repository)).values())
    return max((layers[-1] for layers in lacking), default=0)
