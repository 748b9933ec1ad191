"""What an extraction has to do, worked out without loading any weights."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from probestore.common.errors import ProbestoreError, listing
from probestore.core.resources.models import Model
from probestore.core.settings.recording import extraction_study
from probestore.core.settings.study import Study
from probestore.core.tasks.baselines import BILSTM, TWIN
from probestore.core.tasks.units import POOLINGS
from probestore.extract.corpora.loading import Split
from probestore.extract.jobs.blocks import texts_of
from probestore.extract.jobs.job import Job, Subject
from probestore.extract.models import service
from probestore.extract.models.encoder import Encoder
from probestore.extract.models.loading import checkpoints, identity, model_configs, origins
from probestore.extract.models.loading.inspection import inspect_model
from probestore.extract.models.loading.source import Source
from probestore.extract.models.runtime import bilstm
from probestore.extract.models.tokenizers.tokenizing import Tokenizing
from probestore.store.records import Group, Items, ModelInfo, Tokens, Weights
from probestore.store.repository import Repository

if TYPE_CHECKING:
    from probestore.extract.models.runtime.footprint import Footprint

BILSTM_SUBJECT = Subject(bilstm.NAME, bilstm.BLUEPRINT, lambda *_: bilstm.BiLstmEncoder(), None, BILSTM.name)


class Planner:
    def __init__(self, repository: Repository, study: Study, splits: Sequence[Split], temporary: bool) -> None:
        self.study, self._repository, self._temporary = study, repository, temporary
        self._stored = repository.every_group()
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
            tokens = Tokens() if model.is_service else self._tokens(subject, split, tokenizing)
            yield self._job(model, subject, split, tokens)
            if twin and (TWIN in baselines if self.study.twin is None else self.study.twin):
                yield self._job(model, twin, split, tokens)
            if BILSTM in baselines:
                yield self._job(model, BILSTM_SUBJECT, split, Tokens())
        tokenizing.release(keep_loaded=offset == 0)

    def _job(self, model: Model, subject: Subject, split: Split, tokens: Tokens) -> Job:
        """Plan one pass of a model or of its baseline. Outdated poolings are brought up to date, asked for or not."""
        recorded = extraction_study(self.study, model, split.settings, self._repository)
        poolings = subject.poolings(split.unit, self.study)
        if unasked := [pooling for pooling in self._outdated_poolings(subject, split) if pooling not in poolings]:
            poolings = recorded["poolings"] = [*poolings, *unasked]
        name = self._repository.name_for_settings(model.name, split.corpus, recorded)
        return Job(subject, split, self.study, recorded, name, self._temporary, tokens, poolings)

    def _stored_for(self, subject: Subject, split: Split) -> list[Group]:
        """List the groups that these very weights gave for a split, oldest first."""
        found = self._by_text.get((subject.name, split.items), [])
        return [group for group in found if subject.weights in (None, group.weights)]

    def _outdated_poolings(self, subject: Subject, split: Split) -> list[str]:
        published = [group for group in self._stored_for(subject, split) if group.published]
        shown = {group.pooling: group for group in sorted(published, key=lambda group: group.published)}
        return [pooling for pooling, group in shown.items() if group.is_outdated]

    def _tokens(self, subject: Subject, split: Split, tokenizing: Tokenizing) -> Tokens:
        """Find how a split is tokenised. The answer is stored with its vectors, so that a rerun loads no tokenizer."""
        if current := [group for group in self._stored_for(subject, split) if not group.is_outdated]:
            return current[-1].tokens
        return tokenizing.tokens_for(texts_of(split.table, split.unit), split.language)

    def subjects(self, model: Model) -> tuple[Subject, Subject | None, Tokenizing]:
        """A model, its twin if it has one, and their tokenizers."""
        model = origins.completed(model, self._repository)
        weights = identity.weights_in_use(model, self._repository)
        tokenizing, stored = Tokenizing(model, weights.revision), self._stored_model_info(model, weights)
        if model.is_service:
            model_info, facts = stored or service.model_info(weights), model.training
            subject = Subject(model.name, model_info, lambda *_: service.ServiceEncoder(model), facts, "", weights)
            return subject, None, tokenizing
        if stored is None:
            config = checkpoints.load_config(model, weights.revision)
            stored = inspect_model(model, weights.revision, config, tokenizing.loaded)
        self.study.check_layers(model.name, stored.depth)
        real, twin = (Source(model, stored.revision, self.study, untrained) for untrained in (False, True))
        load = partial(_load_transformer, tokenizing=tokenizing, limit=stored.limit)
        training = replace(model.training, languages=model.languages or stored.card_languages)
        untrained = replace(stored, source="", revision=stored.twin, options="", card_languages=[])
        subject_of = partial(Subject, require_unchanged=model.require_unchanged)
        return (
            subject_of(model.name, stored, partial(load, real), training, "", weights, partial(_footprint, real)),
            subject_of(stored.twin, untrained, partial(load, twin), None, TWIN.name, None, partial(_footprint, twin)),
            tokenizing,
        )

    def _stored_model_info(self, model: Model, weights: Weights) -> ModelInfo | None:
        stored = [group for group in self._stored if group.model == model.name and group.weights == weights]
        stored = [group for group in stored if group.weights.source == weights.source]
        if not stored:
            return None
        if current := [group for group in stored if not group.is_outdated or model.is_service]:
            return current[-1].provenance.model_info
        # The rest stays as it was stored, since the twin's name would change with the version of transformers.
        is_decoder = model_configs.is_decoder(checkpoints.load_config(model, weights.revision))
        return replace(stored[-1].provenance.model_info, decoder=is_decoder)


def _load_transformer(source: Source, last_layer: int, precision: str, tokenizing: Tokenizing, limit: int) -> Encoder:
    from probestore.extract.models.runtime.transformer import TransformerEncoder

    return TransformerEncoder(source, tokenizing.handed_over(), limit, last_layer, precision)


def _footprint(source: Source, last_layer: int, precision: str, block_bytes: int) -> "Footprint | None":
    from probestore.extract.models.runtime.footprint import estimate

    return estimate(source, last_layer, precision, block_bytes)
