"""A methods paragraph, written from what the store recorded."""

from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version

import pandas as pd

from probestore.common.errors import listing
from probestore.common.messages import counted
from probestore.core.resources.display_names import display_name
from probestore.core.tasks.baselines import BILSTM, TWIN
from probestore.core.tasks.metrics import RESAMPLES
from probestore.core.tasks.units import POOLINGS
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import OF
from probestore.reports import facts
from probestore.reports.content import Section
from probestore.reports.labels import filled, joined, name_of
from probestore.store.query import candidates, ranked_by
from probestore.store.records import Group, Versions
from probestore.store.repository import Repository

_PAPERS = (
    'The analyses follow Aduah and Meyer, "Designing and Contextualising Probes for African Languages", and '
    'Nigatu, Tonja and Kalita, "The Less the Merrier? Investigating Language Representation in Multilingual Models".'
)


def methods_section(repository: Repository, analyses: Sequence[tuple[Declaration, pd.DataFrame]]) -> Section:
    """Each analysis comes with all its results."""
    declarations = [declaration for declaration, _ in analyses]
    sentences = [
        *_vectors(repository),
        *(text for declaration in declarations for text in _analysis(repository, declaration)),
    ]
    if any(rows["low"].notna().any() for _, rows in analyses):
        sentences.append(
            f"95% intervals cover the choice of {_resampled(repository, declarations)} (for generation, of "
            "prompts), by "
            f"{RESAMPLES:,} bootstrap resamples, and the seeds, where there are several. Those of shares are Korn "
            "and Graubard's, and the others are t intervals, paired for differences."
        )
    scored = (text for declaration, rows in analyses if "corpus" in rows for text in _scored(rows, declaration))
    paragraphs = [" ".join(dict.fromkeys(sentences)), *scored]
    if credits := sorted(set(_credits(repository, declarations)) - {""}):
        paragraphs.append(f"Data: {'; '.join(credits)}.")
    return Section("methods", "Methods", [*paragraphs, f"{_PAPERS} Made with probestore {version('probestore')}."])


def _resampled(repository: Repository, declarations: Sequence[Declaration]) -> str:
    entries = (entry for declaration in declarations for entry in repository.scores(declaration.name))
    places = sorted(
        {name_of("language", own.slot.language) or own.slot.corpus for own in entries if own.notes.documents}
    )
    return f"documents for {listing(places, 100)}, and otherwise of sentences" if places else "sentences"


def _scored(rows: pd.DataFrame, declaration: Declaration) -> Iterator[str]:
    """A sentence for each corpus and set of models that were run alike."""
    if declaration.from_figures or "model" not in rows:
        return
    alike: dict[tuple[str, str], list[str]] = {}
    for (*_, model), own in rows.groupby([name for name in (OF.name, "corpus", "model") if name in rows], sort=False):
        terms = list(facts.conditions(own.drop(columns=["model", "language"], errors="ignore"), declaration))
        if filled(own, "language"):
            terms.insert(1, joined(name_of("language", code) for code in own["language"].unique() if code))
        if filled(own, "seeds"):
            terms.append(joined((counted(int(count), "seed") for count in own["seeds"].dropna().unique()), "or"))
        name = own["series"].iloc[0] if filled(own, "series") else model
        alike.setdefault((facts.subject(own, declaration), "; ".join(terms)), []).append(display_name(str(name)))
    for (subject, conditions), models in alike.items():
        yield f"{subject}, with {listing(models, 100)}: {conditions}."


def _credits(repository: Repository, declarations: Sequence[Declaration]) -> Iterator[str]:
    for items in {(group.corpus, group.language): group.items for group in repository.groups()}.values():
        yield items.about(repository.path).credit or f"{items.corpus} (supplied by the user)"
    for declaration in declarations:
        yield declaration.credit
        # Another command reads its own data, of which the store holds no items.
        if declaration.command != "analyse":
            yield from (entry.notes.credit for entry in repository.results(declaration.name, declaration.fit_part))


def _analysis(repository: Repository, declaration: Declaration) -> Iterator[str]:
    if declaration.describe:
        for entry in repository.scores(declaration.name):
            yield from declaration.describe(entry)
    for cells in candidates(repository.scores(declaration.name)) if declaration.recognised_by else ():
        metric = ranked_by(cells, declaration) or cells[0].recorded[declaration.recognised_by]
        yield f"For {declaration.name}, the layer and the pooling were chosen by {metric} on dev."
    if declaration.methods_text:
        yield declaration.methods_text


def _vectors(repository: Repository) -> Iterator[str]:
    every = repository.groups()
    own = [group for group in every if not group.provenance.baseline]
    if extracted := [group for group in own if not group.provenance.is_imported]:
        yield from _extraction(extracted, repository.versions)
    if imported := listing(group.model for group in own if group.provenance.is_imported):
        yield f"The vectors of {imported} were made elsewhere, and imported."
    if normalised := listing(group.corpus for group in own if group.provenance.normalised):
        yield f"Text was normalised to Unicode NFC for {normalised}."
    yield from _caps(repository, own)
    kinds = {group.provenance.baseline for group in every}
    if TWIN.name in kinds:
        yield "A twin is the same architecture with seeded random weights."
    if BILSTM.name in kinds:
        yield "The sentence baseline is an untrained, mean-pooled BiLSTM."


def _caps(repository: Repository, groups: Sequence[Group]) -> Iterator[str]:
    capped: dict[int, list[str]] = {}
    for group in {group.items: group for group in groups if group.split == "train"}.values():
        if cap := repository.settings_behind(group).get("max_train_sentences"):
            capped.setdefault(cap, []).append(name_of("corpus", group.corpus))
    for cap, corpora in capped.items():
        yield f"Train was capped at a seeded sample of {cap:,} sentences a language for {listing(corpora)}."


def _extraction(groups: Sequence[Group], versions: Versions) -> Iterator[str]:
    def listed(values: Iterator[str]) -> str:
        return listing(part for value in values for part in value.split("+") if part)

    def described(group: Group) -> str:
        if series := versions.lineage(group.model).series:
            steps = [versions.lineage(own).step for own in versions.members(series)]
            return f"{display_name(series)} ({counted(len(steps), 'checkpoint')}, from step {steps[0]} to {steps[-1]})"
        name, revision = (
            display_name(group.model),
            group.identity["revision"].removeprefix("openai:").partition("@")[0][:12],
        )
        source = group.provenance.model_info.source.partition("@")[0]
        return f"{name} ({source}, revision {revision})" if source and source != name else f"{name} ({revision})"

    models = map(described, groups)
    library = listed(group.provenance.versions.get("transformers", "") for group in groups)
    device = listed(group.provenance.device for group in groups)
    precision = _by_model(groups, versions, lambda group: group.provenance.precision) or "its own"
    yield (
        f"Representations were extracted from {listing(models, 100)}, with transformers {library} on {device} at "
        f"{precision} precision, and stored as {listing(group.dtype for group in groups)}. Layer 0 is the embedding "
        "output."
    )
    after_start = [group for group in groups if group.provenance.model_info.decoder and not group.is_outdated]
    if decoders := listing((_name(group, versions) for group in after_start), 100):
        yield f"The text of a decoder ({decoders}) followed a start token, which no pooling includes."
    for unit in POOLINGS:
        of_unit = [group for group in groups if group.unit == unit]
        if poolings := _by_model(of_unit, versions, lambda group: group.pooling):
            yield f"Pooling of subwords for {unit}s: {poolings}."


def _name(group: Group, versions: Versions) -> str:
    return display_name(versions.lineage(group.model).series or group.model)


def _by_model(groups: Sequence[Group], versions: Versions, value_of: Callable[[Group], str]) -> str:
    """List the groups' values, such as their poolings. One that not all models have is followed by its models."""
    models_with: dict[str, set[str]] = {}
    for group in groups:
        for value in filter(None, value_of(group).split("+")):
            models_with.setdefault(value, set()).add(_name(group, versions))
    every_model = {_name(group, versions) for group in groups}
    return ", ".join(
        value if models == every_model else f"{value} ({listing(sorted(models), 100)})"
        for value, models in sorted(models_with.items())
    )
