"""Divide an extraction into jobs, without loading any weights.

Each model gets a job for each split. So do the baselines that the split's tasks compare it with: its *twin*, which is
the same architecture with untrained weights, and an untrained BiLSTM. For pairs, the model also reads each text alone.
Facts about a model are read from the store where possible, so that a rerun needs neither the hub nor a tokenizer.
`Extraction` runs the jobs.

- The *store* is the folder of vectors and results, and a *study* is the run's settings.
- A *group* is the stored vectors of one model on one split under one *pooling*, a way to make one vector from subwords.
- A group is *outdated* if an earlier version of the extraction code made it.
- A split's *unit* is what gets a vector, "word" or "sentence", and its `Items` identify its text.
- An `Extractor` is a model or baseline before loading.
- `Tokens` holds no tokens. It names any tokenizer file or language tag that a split needs in place of the default.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from probestore.common.errors import ProbestoreError, join_names
from probestore.core.resources.models import Model
from probestore.core.settings.recording import extraction_study
from probestore.core.settings.study import Study
from probestore.core.tasks.baselines import BILSTM, TWIN
from probestore.core.tasks.units import POOLINGS
from probestore.extract.corpora.loading import Split
from probestore.extract.jobs.blocks import sentence_texts
from probestore.extract.jobs.job import Job
from probestore.extract.models.extractor import Extractor
from probestore.extract.models.model_kinds import Extractors, kind_of
from probestore.extract.models.runtime import bilstm
from probestore.store.records import SECOND_TEXT, SINGLE_TEXT_UNITS, Group, Items, Tokens, has_target_words
from probestore.store.repository import Repository

BILSTM_EXTRACTOR = Extractor(
    name=bilstm.NAME,
    model_info=bilstm.MODEL_INFO,
    load=lambda last_layer, precision: bilstm.BiLstmEncoder(),
    baseline=BILSTM.name,
    only_pooling="mean",
    ignores_precision=True,
)


class Planner:
    """Makes the jobs of a study's models on some splits. `temporary` vectors may be deleted once analysed."""

    def __init__(self, repository: Repository, study: Study, splits: Sequence[Split], temporary: bool) -> None:
        self._repository = repository
        self._study = study
        self._splits = splits
        self._temporary = temporary
        self._stored_groups = repository.every_group()
        self._groups_by_model_and_text: dict[tuple[str, Items], list[Group]] = {}
        for group in self._stored_groups:
            self._groups_by_model_and_text.setdefault((group.model, group.items), []).append(group)
        self._units = {split.unit for split in splits}
        self._require_usable_poolings()

    def _require_usable_poolings(self) -> None:
        """Raise if the study names a pooling that applies to none of the splits."""
        for pooling in self._study.poolings:
            if self._units and not any(pooling in POOLINGS[unit] for unit in self._units):
                raise ProbestoreError(
                    f"The pooling {pooling} is for words. For sentences, choose {join_names(POOLINGS['sentence'])}."
                )

    def jobs(self, model: Model, model_number: int) -> Iterator[Job]:
        """Yield the jobs of a model and of its baselines. `model_number` is its position among the study's models."""
        splits = self._splits_in_shard(model_number)
        if not splits:
            return
        kind = kind_of(model)  # A checkpoint, or a service behind an API.
        kind.require_command("extract")
        kind.require_any_unit(self._units, "Use it for --task topic or language.")
        extractors = self.extractors(model)
        for split in splits:
            if split.unit not in kind.units:  # A service gives no word vectors.
                continue
            tokens = self._find_tokens(extractors, split)
            job = self._make_job(model, extractors.model, split, tokens)
            yield job
            if split.tasks and SECOND_TEXT in split.table:
                yield from (replace(job, single_text=unit) for unit in SINGLE_TEXT_UNITS)
            baselines = {task.baseline for task in split.tasks}
            # `study.twin` is None unless the user has switched the twin on or off.
            needs_twin = TWIN in baselines if self._study.twin is None else self._study.twin
            if extractors.twin and extractors.tokenizing and needs_twin:
                extractors.tokenizing.cache.is_on = True  # The twin takes its model's tokens.
                yield self._make_job(model, extractors.twin, split, tokens)
            if BILSTM in baselines:
                yield self._make_job(model, BILSTM_EXTRACTOR, split, Tokens())
        if extractors.tokenizing:  # Tokenizers are large, so only the model that runs first keeps its own loaded.
            extractors.tokenizing.release(keep_loaded=model_number == 0)

    def extractors(self, model: Model) -> Extractors:
        """Find and hash a model, and return what gives its vectors and its twin's."""
        kind = kind_of(model).locate(self._repository)  # Finds what else loading needs, such as an adapter's base.
        weights = kind.identify(self._repository)
        stored_groups = []
        for group in self._stored_groups:
            # `Weights` identify a version of a model. Their equality ignores `source`, the hub id. That must match too,
            # since the model's description, which names it, is then taken from these groups.
            if group.model == model.name and group.weights == weights and group.weights.source == weights.source:
                stored_groups.append(group)
        return kind.extractors(weights, stored_groups, self._study)

    def _splits_in_shard(self, model_number: int) -> list[Split]:
        """Return the splits that this process runs a model on: all of them, unless `--shard` shares the work out.

        The pairs of model and split are dealt out in turn, like cards. This does not depend on what is stored, so the
        processes agree on who runs what, even if they start at different times.
        """
        shard, shard_count = self._study.shard or (0, 1)
        numbered = enumerate(self._splits, start=model_number * len(self._splits))
        return [split for number, split in numbered if number % shard_count == shard % shard_count]

    def _make_job(self, model: Model, extractor: Extractor, split: Split, tokens: Tokens) -> Job:
        """Return the job of a model or of one of its baselines.

        The job also takes any pooling whose stored vectors are outdated, even if the study omits it, so that those
        vectors are checked or made again with the rest.
        """
        # These settings would run this job again, and are stored with its vectors.
        recorded_settings = extraction_study(self._study, model, split.settings, self._repository)
        poolings = extractor.poolings(split.unit, self._study, has_target_words(split.table))
        also_outdated = [name for name in self._outdated_poolings(extractor, split) if name not in poolings]
        if also_outdated:
            poolings = poolings + also_outdated
            recorded_settings["poolings"] = poolings
        return Job(
            extractor=extractor,
            split=split,
            study=self._study,
            poolings=poolings,
            tokens=tokens,
            recorded_settings=recorded_settings,
            settings_name=self._repository.settings_file_name(model.name, split.corpus, recorded_settings),
            temporary=self._temporary,
        )

    def _groups_for(self, extractor: Extractor, split: Split) -> list[Group]:
        """Return the stored groups of vectors that these very weights gave for a split, oldest first."""
        groups = self._groups_by_model_and_text.get((extractor.name, split.items), [])
        # A baseline has no `weights`, since its name alone identifies it.
        return [group for group in groups if extractor.weights is None or extractor.weights == group.weights]

    def _outdated_poolings(self, extractor: Extractor, split: Split) -> list[str]:
        """Return the poolings whose latest vectors were made by an earlier version of extraction."""
        published = [group for group in self._groups_for(extractor, split) if group.published]
        # `published` is the time at which a group was finished, or 0 if it is unfinished.
        published.sort(key=lambda group: group.published)
        latest_by_pooling = {group.pooling: group for group in published}
        return [pooling for pooling, group in latest_by_pooling.items() if group.is_outdated]

    def _find_tokens(self, extractors: Extractors, split: Split) -> Tokens:
        """Return how a split is tokenised. The answer is stored with its vectors, so a rerun loads no tokenizer."""
        up_to_date = [group for group in self._groups_for(extractors.model, split) if not group.is_outdated]
        if up_to_date:
            return up_to_date[-1].tokens
        return extractors.tokens_for(sentence_texts(split.table, split.unit), split.language)
