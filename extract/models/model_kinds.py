"""The kinds of model: a Hugging Face checkpoint, a service behind an API, and vectors that were made elsewhere.

All that differs between them stands here, in one class for each. Commands call `kind_of(model)` and then the methods of
`ModelKind`, and never ask which kind they have.

To add a kind, subclass `ModelKind` with at least `matches`, `identify` and `extractors`, and list it in `_KINDS`.
torch and transformers are imported only once a checkpoint has to be read.

- A `Weights` record identifies one version of a model, and holds no tensors.
- An `Extractor` describes a model before it is loaded.
- The *store* is the folder of vectors and results. A *group* there is one model's vectors for one split and pooling.
- A *study* is the run's settings.
- A *twin* is a checkpoint's copy with random weights. An `Encoder` is any loaded source of vectors.
- A group is *outdated* if an earlier version of the extraction code made it.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from probestore.common.errors import ProbestoreError
from probestore.common.messages import counted, warn
from probestore.core.resources.models import SERVICE_PREFIX, Model
from probestore.core.settings.study import Study
from probestore.core.tasks.baselines import TWIN
from probestore.extract.models import service, service_sampling
from probestore.extract.models.encoder import Encoder
from probestore.extract.models.extractor import Extractor
from probestore.extract.models.loading import checkpoints, identity, origins
from probestore.extract.models.loading.inspection import inspect_model
from probestore.extract.models.loading.model_cards import with_card_languages
from probestore.extract.models.loading.model_configs import is_decoder
from probestore.extract.models.loading.source import ModelSource
from probestore.extract.models.tokenizers.tokenizing import ModelTokenizers
from probestore.extract.recipes import TOP_K, Sampling
from probestore.store.hashing import digest
from probestore.store.records import IMPORTED, Group, ModelInfo, Tokens, Weights
from probestore.store.repository import Repository

if TYPE_CHECKING:
    from probestore.extract.models.runtime.footprint import Footprint


@dataclass(frozen=True)
class Extractors:
    """What gives one model's vectors. Only a checkpoint has a twin and a tokenizer."""

    model: Extractor
    twin: Extractor | None = None  # The same architecture with untrained weights, which serves as a baseline.
    tokenizing: ModelTokenizers | None = None  # The tokenizer that the two share.

    def tokens_for(self, texts: Iterable[str], language: str) -> Tokens:
        """Return the tokenizer file and the language tag that these texts need, where the default ones will not do."""
        if self.tokenizing is None:
            return Tokens()
        return self.tokenizing.choose_tokens(texts, language)


class ModelKind(ABC):
    """One model, with the behaviour of its kind. It holds no weights.

    Attributes
    ----------
    description
        What messages call this kind, as in "NAME is a service".
    units
        What it gives vectors for.
    commands
        The commands that can use it, or None for all. A new command is refused until it is listed.
    refusals
        For some other commands, the end of the sentence "NAME is a service, …". The rest get a general message.
    """

    description: ClassVar[str]
    units: ClassVar[tuple[str, ...]] = ("word", "sentence")
    commands: ClassVar[tuple[str, ...] | None] = ("extract", "embed")
    refusals: ClassVar[Mapping[str, str]] = {}

    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def matches(cls, model: Model) -> bool:
        """Return whether a model that the user named is of this kind."""
        return False

    def refusal(self, command: str) -> str:
        """Return the message that says why a command cannot use this model, or "" if it can."""
        if self.commands is None or command in self.commands:
            return ""
        reason = self.refusals.get(command, f"which `{command}` cannot use. Give a checkpoint.")
        return f"{self.model.name} is {self.description}, {reason}"

    def require_command(self, command: str) -> None:
        """Raise if a command cannot use this model."""
        refusal = self.refusal(command)
        if refusal:
            raise ProbestoreError(refusal)

    def require_any_unit(self, units: Collection[str], remedy: str) -> None:
        """Raise if the model gives vectors for none of these units. `remedy` ends the message."""
        if set(units).isdisjoint(self.units):
            raise ProbestoreError(f"{self.model.name} gives {' and '.join(self.units)} vectors only. {remedy}")

    def locate(self, repository: Repository | None, with_weights: bool = True) -> Self:
        """Return this model with all that loading needs, such as an adapter's base. Call this before `identify`.

        Without `with_weights`, only its tokenizer and configuration will be read.
        """
        return self

    def with_languages(self, revision: str | None = None) -> Model:
        """Return the model with its training languages filled in, if they are unknown and can be looked up."""
        return self.model

    @abstractmethod
    def identify(self, repository: Repository) -> Weights:
        """Return the version of the model that is there now. Stored work is reused for as long as this is equal."""

    @abstractmethod
    def extractors(self, weights: Weights, stored_groups: Sequence[Group], study: Study) -> Extractors:
        """Describe the model, and say how to load its encoder.

        `stored_groups` are the vectors that these `weights` have already given, oldest first. They record the model's
        description, so that a rerun can work offline.
        """

    def sampling_settings(self, study: Study) -> dict[str, Any]:
        """Return what determines its generated text, besides the settings that `generate` records for every model."""
        return {"top_k": None}

    def sample(self, source: ModelSource, prompts: Sequence[str], sampling: Sampling) -> Iterator[list[str]]:
        """Yield each prompt's continuations, in order. A kind that lists `generate` in `commands` overrides this."""
        raise NotImplementedError


class Checkpoint(ModelKind):
    """A transformers model: on the hub, in a folder, or given in memory."""

    description = "a checkpoint"
    commands = None

    @classmethod
    def matches(cls, model: Model) -> bool:
        return True

    def locate(self, repository: Repository | None, with_weights: bool = True) -> Self:
        return type(self)(origins.complete_checkpoint(self.model, repository, with_weights))

    def with_languages(self, revision: str | None = None) -> Model:
        return with_card_languages(self.model, revision)

    def identify(self, repository: Repository) -> Weights:
        return identity.identify_checkpoint(self.model, repository)

    def extractors(self, weights: Weights, stored_groups: Sequence[Group], study: Study) -> Extractors:
        """Return the pretrained model and its untrained twin. Raise if the study asks for a layer that they lack."""
        model = self.model
        tokenizing = ModelTokenizers(model, weights.revision)
        model_info = self._describe(weights, stored_groups, tokenizing)
        study.check_layers(model.name, model_info.depth)
        pretrained_source = ModelSource(model, model_info.revision, study)
        pretrained = Extractor(
            name=model.name,
            model_info=model_info,
            load=partial(_load_transformer, pretrained_source, tokenizing, model_info.limit),
            weights=weights,
            training=replace(model.training, languages=model.languages or model_info.card_languages),
            estimate_memory=partial(_estimate_memory, pretrained_source),
            require_unchanged=model.require_unchanged,
        )
        twin_source = replace(pretrained_source, untrained=True)
        twin = Extractor(
            name=model_info.twin,
            model_info=replace(model_info, source="", revision=model_info.twin, options="", card_languages=[]),
            load=partial(_load_transformer, twin_source, tokenizing, model_info.limit),
            baseline=TWIN.name,
            estimate_memory=partial(_estimate_memory, twin_source),
            require_unchanged=model.require_unchanged,
        )
        return Extractors(pretrained, twin, tokenizing)

    def _describe(self, weights: Weights, stored_groups: Sequence[Group], tokenizing: ModelTokenizers) -> ModelInfo:
        """Return the model info from the store if it is there, and otherwise from the model's files."""
        up_to_date = [group for group in stored_groups if not group.is_outdated]
        if up_to_date:
            return up_to_date[-1].provenance.model_info
        config = checkpoints.load_config(self.model, weights.revision)
        if stored_groups:
            # Older extraction code stored these groups. Only whether the model is a decoder is decided again. The rest
            # stays as it was stored, since the twin's name would change with the version of transformers.
            return replace(stored_groups[-1].provenance.model_info, decoder=is_decoder(config))
        return inspect_model(self.model, weights.revision, config, tokenizing.loaded)

    def sampling_settings(self, study: Study) -> dict[str, Any]:
        settings: dict[str, Any] = {"top_k": TOP_K}
        # `--precision auto` checks a 16-bit type against fp32. Nothing checks one that the user asked for, so a later
        # run under `auto` must not reuse the text that it gave.
        if study.precision in ("bf16", "fp16"):
            settings["precision"] = study.precision
        return settings

    def sample(self, source: ModelSource, prompts: Sequence[str], sampling: Sampling) -> Iterator[list[str]]:
        from probestore.extract.models import checkpoint_sampling

        return checkpoint_sampling.sample_continuations(source, prompts, sampling)


def _load_transformer(
    source: ModelSource, tokenizing: ModelTokenizers, limit: int, last_layer: int, precision: str
) -> Encoder:
    from probestore.extract.models.runtime.transformer import TransformerEncoder

    tokenizing.start_using()
    return TransformerEncoder(source, tokenizing, limit, last_layer, precision)


def _estimate_memory(source: ModelSource, last_layer: int, precision: str, block_bytes: int) -> "Footprint | None":
    from probestore.extract.models.runtime.footprint import estimate_footprint

    return estimate_footprint(source, last_layer, precision, block_bytes)


class Service(ModelKind):
    """A model behind an OpenAI-compatible API, named `openai:NAME`. It embeds whole texts, and continues prompts."""

    description = "a service"
    units = ("sentence",)
    commands = ("extract", "embed", "predict", "generate")
    refusals: ClassVar[Mapping[str, str]] = {
        "audit": "whose tokenizer cannot be audited.",
        "erase": "whose layers cannot be changed. Give a checkpoint.",
        "finetune": "which cannot be fine-tuned here. Give an encoder.",
        "steer": "whose layers cannot be changed. Give a checkpoint.",
        "likelihood": "which does not give the probability of a text. Give a checkpoint.",
    }

    @classmethod
    def matches(cls, model: Model) -> bool:
        return model.source.startswith(SERVICE_PREFIX)

    def identify(self, repository: Repository) -> Weights:
        """Identify the model by its name and its server, since its weights cannot be seen."""
        source = self.model.source
        source_at_server = f"{source}@{service.address_hash()}"
        # A `Weights` record takes a revision, a hash of the options, and the source.
        template = self.model.template
        if template:
            return Weights(source_at_server, digest([template]), source, template=template)
        if self.model.max_length:
            return Weights(source_at_server, digest([self.model.max_length]), source)
        for stored in repository.weights_of(self.model.name):
            # Older extraction code did not record the server. A model that it stored is taken to be from this server.
            # Its vectors count as outdated, so they are checked against this server before they are used.
            if stored.revision == source and stored.also_known_as in ("", source_at_server):
                return Weights(stored.revision, "", source, also_known_as=source_at_server)
        return Weights(source_at_server, "", source)

    def extractors(self, weights: Weights, stored_groups: Sequence[Group], study: Study) -> Extractors:
        """Return the service as a model of one layer and one pooling."""
        if self.model.template:
            raise ProbestoreError(
                f"{self.model.name} is a service, which would pool its template with the text. Leave the template out."
            )
        if stored_groups:
            model_info = stored_groups[-1].provenance.model_info
        else:  # `dim`, the length of its vectors, is unknown until it has answered once.
            model_info = ModelInfo(
                weights.source, weights.revision, weights.options, depth=1, dim=0, architecture="service"
            )
        extractor = Extractor(
            name=self.model.name,
            model_info=model_info,
            load=lambda last_layer, precision: service.ServiceEncoder(self.model),
            weights=weights,
            training=self.model.training,
            only_pooling="service",
            ignores_precision=True,
        )
        return Extractors(extractor)

    def sample(self, source: ModelSource, prompts: Sequence[str], sampling: Sampling) -> Iterator[list[str]]:
        return service_sampling.sample_continuations(self.model, prompts, source.study.seed, sampling)


class ImportedVectors(ModelKind):
    """Vectors that were made elsewhere, with an `encoder` that reads them in place of running a model.

    `--model` cannot name them, so they are not in `_KINDS`. `import_vectors` makes this object itself.
    """

    description = "a set of imported vectors"
    commands = ("import-vectors",)

    def __init__(self, model: Model, encoder: Encoder) -> None:
        super().__init__(model)
        self._encoder = encoder

    def identify(self, repository: Repository) -> Weights:
        """Identify the vectors by their dimension alone, so that more corpora can be imported under the same name."""
        return Weights(IMPORTED, counted(self._encoder.dim, "dimension"))

    def extractors(self, weights: Weights, stored_groups: Sequence[Group], study: Study) -> Extractors:
        """Return the vectors as a model whose encoder is loaded already."""
        encoder = self._encoder
        model_info = ModelInfo(
            revision=IMPORTED, options=weights.options, depth=encoder.depth, dim=encoder.dim, architecture=IMPORTED
        )
        extractor = Extractor(
            name=self.model.name,
            model_info=model_info,
            load=lambda last_layer, precision: encoder,
            weights=weights,
            training=self.model.training,
            activity="Importing",
        )
        return Extractors(extractor)


_KINDS = (Service, Checkpoint)  # Tried in this order. `Checkpoint` matches any model, so it comes last.


def kind_of(model: Model) -> ModelKind:
    """Return a model that the user named, wrapped in the class of its kind."""
    kind = next(kind for kind in _KINDS if kind.matches(model))
    return kind(model)


def identify_models(
    models: Iterable[Model], repository: Repository, failures: list[str]
) -> list[tuple[ModelKind, Weights]]:
    """Locate and identify each model. One that cannot be found is left out, and its error is added to `failures`."""
    identified = []
    for model in models:
        try:
            kind = kind_of(model).locate(repository)
            identified.append((kind, kind.identify(repository)))
        except ProbestoreError as error:
            note_failure(model, str(error), failures)
    return identified


def note_failure(model: Model, message: str, failures: list[str]) -> None:
    """Add a model's error to `failures`. A base model that the user never listed, as step 0, gets only a warning."""
    if model.base_of:
        warn(f"{model.name} is left out. {message}")
    else:
        failures.append(message)
