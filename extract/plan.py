"""What an extraction has to do, worked out without loading any weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from probestore.errors import ProbestoreError, listing
from probestore.extract.corpora.loading import Split
from probestore.extract.models import bilstm, checkpoints, service
from probestore.extract.models.encoder import Encoder
from probestore.store import groups
from probestore.store.groups import UNFINISHED, Group, PassKey
from probestore.store.provenance import Blueprint, Provenance, Training
from probestore.store.writer import GroupWriter
from probestore.studies.baselines import BILSTM, TWIN
from probestore.studies.models import Model
from probestore.studies.study import Study
from probestore.studies.units import POOLINGS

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
    load: Callable[[], Encoder]
    training: Training | None
    baseline: str = ""


@dataclass(frozen=True)
class Job:
    """One pass of one subject over one split."""

    subject: Subject
    split: Split
    study: Study

    @property
    def key(self) -> PassKey:
        return PassKey(self.subject.name, self.split.corpus, self.split.language, self.split.name, self.split.unit)

    @cached_property
    def poolings(self) -> list[str]:
        blueprint, unit = self.subject.blueprint, self.split.unit
        if only := {"bilstm": "mean", "service": service.POOLING}.get(blueprint.architecture):
            return [only]
        default = (_DECODER_POOLINGS if blueprint.decoder else _ENCODER_POOLINGS)[unit]
        return [name for name in self.study.poolings if name in POOLINGS[unit]] or default

    @property
    def layers(self) -> list[int]:
        every = list(range(self.subject.blueprint.depth))
        return every if self.study.layers is None or len(every) == 1 else sorted(set(every) & set(self.study.layers))

    def writers(self, root: Path, widen: bool = False) -> list[GroupWriter]:
        """A writer for each pooling. It carries on with a stored group wherever that holds the same vectors."""
        writers = []
        for pooling in self.poolings:
            group, layers = self._new_group(pooling), self.layers
            folders = groups.folders_for(root, group.key)
            fitting = [
                old for old in groups.readable(folders) + groups.readable(folders, UNFINISHED) if _serves(old, group)
            ]
            if fitting:
                group = max(fitting, key=lambda old: old.dtype)
            if widen or group.dtype == "float32":
                layers = sorted({*layers, *(layer for old in fitting if old.published for layer in old.layers)})
                group = replace(group, dtype="float32")
            writers.append(GroupWriter(root, group, layers))
        return writers

    def _new_group(self, pooling: str) -> Group:
        blueprint, split = self.subject.blueprint, self.split
        block_rows = _SENTENCES_A_BLOCK
        if split.unit == "word":
            # A power of two that bounds a block's memory, whichever layers are asked for.
            fitting = _VALUES_A_BLOCK // (blueprint.depth * blueprint.dim)
            block_rows = min(_MOST_WORDS_A_BLOCK, max(block_rows, 1 << max(fitting.bit_length() - 1, 0)))
        precision = "auto" if blueprint.architecture in ("bilstm", "service") else self.study.precision
        return Group(
            model=self.subject.name,
            corpus=split.corpus,
            language=split.language,
            split=split.name,
            unit=split.unit,
            pooling=pooling,
            text_hash=split.items.text_hash,
            identity={"revision": blueprint.revision, "options": blueprint.options, "precision": precision},
            rows=len(split.table),
            dim=blueprint.dim,
            depth=blueprint.depth,
            block_rows=block_rows,
            provenance=Provenance(blueprint, self.subject.baseline, split.normalised, self.subject.training),
        )


def _serves(old: Group, new: Group) -> bool:
    """`auto` is content with any precision, so that a laptop never redoes a GPU's work."""
    same = all(old.identity[name] == new.identity[name] for name in ("revision", "options"))
    wanted = new.identity["precision"]
    precise = wanted in ("auto", old.identity["precision"], old.provenance.precision)
    return same and precise and old.text_hash == new.text_hash


def pending_bytes(writers: Sequence[GroupWriter]) -> int:
    return sum(len(layers) * w.group.shard_bytes(block) for w in writers for block, layers in w.missing().items())


class Planner:
    def __init__(self, root: Path, study: Study, splits: Sequence[Split]) -> None:
        self.study = study
        folders = groups.all_folders(root)
        self._stored = groups.readable(folders, UNFINISHED) + groups.readable(folders)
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
        subject, twin = self._subjects(model)
        lstm = Subject(bilstm.NAME, bilstm.BLUEPRINT, bilstm.BiLstmEncoder, None, BILSTM.name)
        for split in mine:
            baselines = {task.baseline for task in split.tasks}
            yield Job(subject, split, self.study)
            if twin and (TWIN in baselines if self.study.twin is None else self.study.twin):
                yield Job(twin, split, self.study)
            if BILSTM in baselines:
                yield Job(lstm, split, self.study)

    def _subjects(self, model: Model) -> tuple[Subject, Subject | None]:
        if model.is_service:
            blueprint = self._stored_blueprint(model, model.source, "") or service.blueprint(model)
            return Subject(model.name, blueprint, partial(service.ServiceEncoder, model), model.training), None
        revision = checkpoints.folder_revision(model.source) if model.is_local else None
        stored = self._stored_blueprint(model, revision, checkpoints.options_hash(model))
        tokenizers = []
        if stored is None:
            stored, tokenizer = checkpoints.inspect(model, revision or self._hub_revision(model))
            tokenizers.append(tokenizer)
        self._check_layers(model, stored.depth)
        load = partial(_load_transformer, model, stored, tokenizers, self.study)
        training = replace(model.training, languages=model.languages or stored.card_languages)
        untrained = replace(stored, source="", revision=stored.twin, options="", card_languages=[])
        return (
            Subject(model.name, stored, partial(load, False), training),
            Subject(stored.twin, untrained, partial(load, True), None, TWIN.name),
        )

    def _blueprints(self, model: Model) -> Iterator[Blueprint]:
        source = "" if model.is_local else model.source
        stored = (g.provenance.blueprint for g in reversed(self._stored) if g.model == model.name)
        return (blueprint for blueprint in stored if blueprint.source == source)

    def _stored_blueprint(self, model: Model, revision: str | None, options: str) -> Blueprint | None:
        fitting = (
            old for old in self._blueprints(model) if revision in (None, old.revision) and old.options == options
        )
        return next(fitting, None)

    def _hub_revision(self, model: Model) -> str:
        """A stored revision stays in use, so that one store never mixes two."""
        return next((old.revision for old in self._blueprints(model)), None) or checkpoints.current_revision(model)

    def _check_layers(self, model: Model, depth: int) -> None:
        beyond = [layer for layer in self.study.layers or [] if layer >= depth]
        # Among models of several depths, each gives the layers that it has.
        if beyond and (len(self.study.models) < 2 or beyond == self.study.layers):
            raise ProbestoreError(f"{model.name} has no layer {beyond[0]}. Choose --layers from 0-{depth - 1}.")


def _load_transformer(
    model: Model, blueprint: Blueprint, tokenizers: list[Any], study: Study, untrained: bool
) -> Encoder:
    from probestore.extract.models.transformer import TransformerEncoder

    # Taken rather than shared, so that a long list of models holds no tokenizer past its turn.
    tokenizer = tokenizers.pop() if tokenizers else checkpoints.load_tokenizer(model, blueprint.revision)
    return TransformerEncoder(model, blueprint, tokenizer, study.device, study.precision, untrained)
