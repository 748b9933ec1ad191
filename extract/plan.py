"""What an extraction has to do, worked out without loading any weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probestore.errors import ProbestoreError, listing
from probestore.extract.blocks import missing_blocks, texts_of
from probestore.extract.corpora.loading import Split
from probestore.extract.models import bilstm, checkpoints, identity, origins, service
from probestore.extract.models.encoder import Encoder
from probestore.extract.models.source import Source
from probestore.extract.models.tokenizing import Tokenizing
from probestore.extract.recorded import recorded_study
from probestore.store import groups, settings
from probestore.store.groups import UNFINISHED, Group, PassKey, Tokens
from probestore.store.holders import Weights
from probestore.store.items import Items
from probestore.store.misreadings import ONCE_PADDED
from probestore.store.provenance import Blueprint, Provenance, Training
from probestore.store.writer import GroupWriter
from probestore.studies.baselines import BILSTM, TWIN
from probestore.studies.models import Model
from probestore.studies.study import Study
from probestore.studies.units import POOLINGS

if TYPE_CHECKING:
    from probestore.extract.models.footprint import Footprint

_SENTENCES_A_BLOCK = 256
_MOST_WORDS_A_BLOCK = 8192
_VALUES_A_BLOCK = 2**27
_ENCODER_POOLINGS = {"word": ["first"], "sentence": ["first", "mean"]}
# Only a decoder's last subword has seen the whole word or sentence.
_DECODER_POOLINGS = {"word": ["first", "last"], "sentence": ["last", "mean"]}


@dataclass(frozen=True)
class Subject:
    """A model, or a baseline that stands in the store like one."""

    name: str
    blueprint: Blueprint
    load: Callable[[int], Encoder]  # Takes the last layer that is needed.
    training: Training | None
    baseline: str = ""
    weights: Weights | None = None  # None for a baseline, whose name says all about it.
    # Takes the last layer and the bytes of a block. None for one that needs no memory to speak of.
    footprint: Callable[[int, int], "Footprint | None"] | None = None

    def poolings(self, unit: str, study: Study) -> list[str]:
        if only := {"bilstm": "mean", "service": service.POOLING}.get(self.blueprint.architecture):
            return [only]
        default = (_DECODER_POOLINGS if self.blueprint.decoder else _ENCODER_POOLINGS)[unit]
        return [name for name in study.poolings if name in POOLINGS[unit]] or default

    def layers(self, study: Study) -> list[int]:
        every = list(range(self.blueprint.depth))
        asked = study.stored_layers
        return every if asked is None or len(every) == 1 else sorted(set(every) & set(asked))

    def block_rows(self, unit: str) -> int:
        if unit == "sentence":
            return _SENTENCES_A_BLOCK
        # A power of two that bounds a block's memory, whichever layers are asked for.
        fitting = _VALUES_A_BLOCK // (self.blueprint.depth * self.blueprint.dim)
        return min(_MOST_WORDS_A_BLOCK, max(_SENTENCES_A_BLOCK, 1 << max(fitting.bit_length() - 1, 0)))


BILSTM_SUBJECT = Subject(bilstm.NAME, bilstm.BLUEPRINT, lambda _: bilstm.BiLstmEncoder(), None, BILSTM.name)


@dataclass(frozen=True)
class Job:
    """One pass of one subject over one split."""

    subject: Subject
    split: Split
    study: Study
    recorded: dict[str, Any]  # The settings that would run it again.
    recorded_as: str  # Their file's name in the store.
    temporary: bool
    tokens: Tokens | None  # None if stored vectors could not be checked.

    @property
    def key(self) -> PassKey:
        return PassKey(self.subject.name, self.split.corpus, self.split.language, self.split.name, self.split.unit)

    @cached_property
    def poolings(self) -> list[str]:
        return self.subject.poolings(self.split.unit, self.study)

    @property
    def layers(self) -> list[int]:
        return self.subject.layers(self.study)

    def writers(self, root: Path, widen: bool = False) -> list[GroupWriter]:
        """A writer for each pooling. It carries on with a stored group wherever that holds the same vectors."""
        writers = []
        for pooling in self.poolings:
            group, layers = self._new_group(pooling), self.layers
            begun = groups.versions_of(root, group.key) + groups.versions_of(root, group.key, UNFINISHED)
            if fitting := [old for old in begun if _serves(old, group)]:
                closest = max(fitting, key=partial(_closeness, group, layers))
                fitting = [old for old in fitting if old.identity == closest.identity]
                widest = max(fitting, key=lambda old: old.dtype)
                group = replace(widest, settings=group.settings, temporary=self.temporary, checked=group.checked)
            if widen or group.dtype == "float32":
                layers = sorted({*layers, *(layer for old in fitting if old.published for layer in old.layers)})
                group = replace(group, dtype="float32")
            writers.append(GroupWriter(root, group, layers))
        return writers

    def _new_group(self, pooling: str) -> Group:
        blueprint, split = self.subject.blueprint, self.split
        precision = "auto" if blueprint.architecture in ("bilstm", "service") else self.study.precision
        identity = {"revision": blueprint.revision, "options": blueprint.options, "precision": precision}
        return Group(
            model=self.subject.name,
            corpus=split.corpus,
            language=split.language,
            split=split.name,
            unit=split.unit,
            pooling=pooling,
            text_hash=split.items.text_hash,
            identity=identity | (self.tokens or Tokens()).as_identity(),
            rows=len(split.table),
            dim=blueprint.dim,
            depth=blueprint.depth,
            block_rows=self.subject.block_rows(split.unit),
            provenance=Provenance(blueprint, self.subject.baseline, split.settings.normalise, self.subject.training),
            settings={self.recorded_as: split.text_hashes},
            temporary=self.temporary,
            checked=self.tokens is not None,
        )


def _serves(old: Group, new: Group) -> bool:
    """`auto` is content with any precision, so that a laptop never redoes a GPU's work."""
    same = all(old.identity.get(name) == new.identity.get(name) for name in ("revision", "options", "values"))
    wanted = new.identity["precision"]
    precise = wanted in ("auto", old.identity["precision"], old.provenance.precision)
    return same and precise and (old.text_hash, old.tokens) == (new.text_hash, new.tokens)


def _closeness(new: Group, layers: Sequence[int], old: Group) -> tuple[int, bool, float]:
    """Among several precisions: the one with most of the layers, then the one that this very command made."""
    held = len(set(layers) & set(old.known_layers)) if old.published else 0
    return held, old.identity == new.identity, old.published


def pending_bytes(writers: Sequence[GroupWriter]) -> int:
    return sum(len(layers) * w.group.shard_bytes(block) for w in writers for block, layers in w.missing().items())


def last_layer(jobs: Sequence[Job], root: Path) -> int:
    """The last that any of the jobs lacks."""
    lacking = (layers for job in jobs for layers in missing_blocks(job.writers(root)).values())
    return max((layers[-1] for layers in lacking), default=0)


class Planner:
    def __init__(self, root: Path, study: Study, splits: Sequence[Split], temporary: bool) -> None:
        self.study, self._root, self._temporary = study, root, temporary
        self._stored = groups.begun(root)
        self._by_text: dict[tuple[str, Items], list[Group]] = {}
        for group in self._stored:
            self._by_text.setdefault((group.model, group.items), []).append(group)
        self._splits = splits
        units = {split.unit for split in splits}
        if odd := [name for name in study.poolings if units and not any(name in POOLINGS[unit] for unit in units)]:
            raise ProbestoreError(
                f"The pooling {odd[0]} is for words. For sentences, choose {listing(POOLINGS['sentence'])}."
            )

    def jobs(self, model: Model, offset: int) -> Iterator[Job]:
        """A model's jobs and its baselines'. `offset` is the model's place in the grid, for sharding."""
        part, parts = self.study.shard or (0, 1)
        # By place in the whole grid, so that shards agree whatever each finds stored.
        mine = [
            split for at, split in enumerate(self._splits, offset * len(self._splits)) if at % parts == part % parts
        ]
        if not mine:
            return
        if model.is_service:
            mine = [split for split in mine if split.unit == "sentence"]
            if all(split.unit == "word" for split in self._splits):
                raise ProbestoreError(f"{model.name} gives sentence vectors only. Use it for --task topic or language.")
        subject, twin, tokenizing = self.subjects(model)
        for split in mine:
            baselines = {task.baseline for task in split.tasks}
            recorded = recorded_study(self.study, model, split.settings, self._root)
            name = settings.name_for(model.name, split.corpus, recorded)
            tokens = Tokens() if model.is_service else self._tokens(subject, split, tokenizing)
            job = Job(subject, split, self.study, recorded, name, self._temporary, tokens)
            yield job
            if twin and (TWIN in baselines if self.study.twin is None else self.study.twin):
                yield replace(job, subject=twin)
            if BILSTM in baselines:
                yield replace(job, subject=BILSTM_SUBJECT, tokens=Tokens())
        tokenizing.release(keep_loaded=offset == 0)

    def _tokens(self, subject: Subject, split: Split, tokenizing: Tokenizing) -> Tokens | None:
        """What an earlier check found is stored, so that a rerun loads no tokenizer."""
        stored = [own for own in self._by_text.get((subject.name, split.items), []) if own.weights == subject.weights]
        if checked := [group for group in stored if group.checked]:
            return checked[-1].tokens
        if stored and not tokenizing.can_load():
            return None
        tokens = tokenizing.tokens_for(texts_of(split.table, split.unit), split.language)
        return replace(tokens, is_unpadded=subject.blueprint.architecture in ONCE_PADDED)

    def subjects(self, model: Model) -> tuple[Subject, Subject | None, Tokenizing]:
        """A model, its twin if it has one, and their tokenizers."""
        model = origins.completed(model, self._root)
        weights = identity.weights_in_use(model, self._root)
        tokenizing, stored = Tokenizing(model, weights.revision), self._stored_blueprint(model, weights)
        if model.is_service:
            blueprint, facts = stored or service.blueprint(model), model.training
            subject = Subject(model.name, blueprint, lambda _: service.ServiceEncoder(model), facts, "", weights)
            return subject, None, tokenizing
        if stored is None:
            config = checkpoints.load_config(model, weights.revision)
            stored = checkpoints.inspect(model, weights.revision, config, tokenizing.loaded)
        self.study.check_layers(model.name, stored.depth)
        real, twin = (Source(model, stored.revision, self.study, untrained) for untrained in (False, True))
        load = partial(_load_transformer, tokenizing=tokenizing, limit=stored.limit)
        training = replace(model.training, languages=model.languages or stored.card_languages)
        untrained = replace(stored, source="", revision=stored.twin, options="", card_languages=[])
        return (
            Subject(model.name, stored, partial(load, real), training, "", weights, partial(_footprint, real)),
            Subject(stored.twin, untrained, partial(load, twin), None, TWIN.name, None, partial(_footprint, twin)),
            tokenizing,
        )

    def _stored_blueprint(self, model: Model, weights: Weights) -> Blueprint | None:
        own = (group for group in reversed(self._stored) if group.model == model.name and group.weights == weights)
        return next((group.provenance.blueprint for group in own if group.weights.source == weights.source), None)


def _load_transformer(source: Source, last_layer: int, tokenizing: Tokenizing, limit: int) -> Encoder:
    from probestore.extract.models.transformer import TransformerEncoder

    return TransformerEncoder(source, tokenizing.handed_over(), limit, last_layer)


def _footprint(source: Source, last_layer: int, block_bytes: int) -> "Footprint | None":
    from probestore.extract.models.footprint import estimate

    return estimate(source, last_layer, block_bytes)
