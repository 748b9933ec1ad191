"""Write a report's "Methods" section from what the store recorded about its hidden states and results.

- The *store* is the folder of hidden states and results, which a `Repository` reads.
- A `Group` is the stored hidden states of one model on one split, for one unit (such as words) and pooling. Its `items`
  are that split's text and labels, and its `provenance` says how the hidden states were made.
- A *declaration* is an analysis's description of itself as data.
- A stored result's `slot` holds its model, language and so on. Its `notes` are facts kept beside its tables.
- A *series* is the checkpoints of one training run. `Versions` knows each model's series and step, whereas
  `provenance.versions` holds the versions of libraries.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import PurePath

import pandas as pd

from probestore.common.errors import join_names
from probestore.common.messages import counted
from probestore.common.spellings import metric_in_words
from probestore.core.resources.display_names import display_name
from probestore.core.resources.template_names import CHAT
from probestore.core.tasks.baselines import BILSTM, TWIN
from probestore.core.tasks.units import POOLINGS
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import FOLDS, OF, PROBE
from probestore.reports import figure_facts
from probestore.reports.content import Section
from probestore.reports.labels import display_name_of, has_values, join_with_conjunction, lower_first_word
from probestore.reports.methods_statistics import describe_intervals, describe_tests
from probestore.store.query import group_candidates, ranking_metric
from probestore.store.records import Group, Versions
from probestore.store.repository import Repository

_MAX_NAMES = 100  # In one list of models or languages.
_REVISION_LENGTH = 12  # Characters shown of a model's revision.
_PROBING_PAPER = 'Probing follows Aduah and Meyer, "Designing and Contextualising Probes for African Languages".'
# By how the names of their metrics start.
_BASELINE_SENTENCES = {
    TWIN.prefix: "A twin is the same architecture with seeded random weights.",
    BILSTM.prefix: "The sentence baseline is an untrained, mean-pooled BiLSTM.",
    "lookup_": "The lookup baseline gives an item its commonest label in train or, for numbers, its mean.",
    "majority_": "The majority baseline predicts train's commonest label.",
}


def build_methods_section(
    repository: Repository, analyses: Sequence[tuple[Declaration, pd.DataFrame]], tests: pd.DataFrame
) -> Section:
    """Build the section, which describes what the report shows and nothing else.

    Parameters
    ----------
    repository
        The store, narrowed as the report is.
    analyses
        Each analysis's declaration, with all of its results.
    tests
        The report's paired tests, with a row for each.
    """
    declarations = [declaration for declaration, _ in analyses]
    sentences = list(_describe_hidden_states(repository))
    sentences += _describe_templates(repository, [results for _, results in analyses])
    # Only probing tasks set `recognised_by`.
    probing_tasks = [(declaration, results) for declaration, results in analyses if declaration.recognised_by]
    other_analyses = [(declaration, results) for declaration, results in analyses if not declaration.recognised_by]
    if probing_tasks:
        sentences.append(_PROBING_PAPER)
    for declaration, results in probing_tasks:
        sentences += _describe_analysis(repository, declaration, results)
    sentences += _describe_layer_choice(repository, probing_tasks)
    for declaration, results in other_analyses:
        sentences += _describe_analysis(repository, declaration, results)
    sentences += describe_intervals(repository, analyses)
    sentences += describe_tests(tests)

    paragraphs = [" ".join(dict.fromkeys(sentences))]
    for declaration, results in analyses:
        paragraphs += _describe_runs(results, declaration)
    credits = _list_credits(repository, declarations)
    if credits:
        paragraphs.append(f"Data: {'; '.join(credits)}.")
    paragraphs.append(f"Made with probestore {version('probestore')}.")
    return Section("methods", "Methods", paragraphs)


def _describe_runs(results: pd.DataFrame, declaration: Declaration) -> Iterator[str]:
    """Yield a sentence for each corpus and each set of models that an analysis ran with the same settings."""
    # `from_figures` marks an analysis that only shows statistics recorded with the hidden states.
    if declaration.from_figures or "corpus" not in results or "model" not in results:
        return
    models_by_run: dict[tuple[str, str], list[str]] = {}
    # `OF` is the probing task, if any.
    keys = [name for name in (OF.name, "corpus", FOLDS.name, PROBE.name, "model") if name in results]
    for (*_, model), rows in results.groupby(keys, sort=False, dropna=False):
        # A checkpoint's partners, such as its first step, would set it apart from the rest of its series.
        if has_values(rows, "series"):
            rows = rows.drop(columns="other_model", errors="ignore")
        run = (figure_facts.describe_task(rows, declaration), _describe_settings(rows, declaration))
        name = rows["series"].iloc[0] if has_values(rows, "series") else model
        models_by_run.setdefault(run, []).append(display_name(str(name)))
    for (task, settings), models in models_by_run.items():
        yield f"{task}, with {join_names(models, _MAX_NAMES)}: {settings}."


def _describe_settings(rows: pd.DataFrame, declaration: Declaration) -> str:
    """List the corpus, languages, other settings and seeds of one model's results."""
    phrases = list(
        figure_facts.describe_conditions(rows.drop(columns=["model", "language"], errors="ignore"), declaration)
    )
    if has_values(rows, "language"):
        languages = [display_name_of("language", code) for code in rows["language"].unique() if code]
        phrases.insert(1, join_with_conjunction(languages))  # After the corpus.
    if has_values(rows, "seeds"):
        seed_counts = [counted(int(count), "seed") for count in rows["seeds"].dropna().unique()]
        phrases.append(join_with_conjunction(seed_counts, "or"))
    return "; ".join(phrases)


def _list_credits(repository: Repository, declarations: Sequence[Declaration]) -> list[str]:
    """List the distinct credits for the corpora, and for any data that an analysis brings."""
    credits = set()
    one_split_each = {(group.corpus, group.language): group.items for group in repository.groups()}
    for items in one_split_each.values():
        credits.add(items.read_metadata(repository.path).credit or f"{items.corpus} (supplied by the user)")
    for declaration in declarations:
        credits.add(declaration.credit)
        # Commands such as `generate` read their own data, whose text the store does not hold.
        if declaration.command != "analyse":
            # A fit is a stored result with a model's raw output, such as its generated text.
            credits.update(fit.notes.credit for fit in repository.results(declaration.name, declaration.fit_part))
    return sorted(credits - {""})


def _describe_analysis(repository: Repository, declaration: Declaration, results: pd.DataFrame) -> Iterator[str]:
    """Yield an analysis's own sentences, and one for each baseline that its results have. Some may repeat."""
    if declaration.methods_text:
        yield declaration.methods_text
    if declaration.describe:
        for result in repository.scores(declaration.name):
            yield from declaration.describe(result)
    metrics = results["metric"].unique()
    for prefix, sentence in _BASELINE_SENTENCES.items():
        # Other analyses describe their own baselines.
        is_shared = declaration.recognised_by or prefix in (TWIN.prefix, BILSTM.prefix)
        if is_shared and any(metric.startswith(prefix) for metric in metrics):
            yield sentence


def _describe_layer_choice(
    repository: Repository, probing_tasks: Sequence[tuple[Declaration, pd.DataFrame]]
) -> Iterator[str]:
    """Yield one sentence on the metrics that chose the probing tasks' best layers, if there was anything to choose."""
    titles_by_metric: dict[str, list[str]] = {}
    chosen = set()
    for declaration, _ in probing_tasks:
        # Each list of rivals holds the results among which one best layer and pooling is chosen.
        for rivals in group_candidates(repository.scores(declaration.name)):
            if len(rivals) == 1:
                continue
            if len({result.slot.layer for result in rivals}) > 1:
                chosen.add("layer")
            if len({result.slot.pooling for result in rivals}) > 1:
                chosen.add("pooling")
            # `recognised_by` names the note that holds the metric, for results that no metric ranks.
            metric = ranking_metric(rivals, declaration) or rivals[0].raw_notes[declaration.recognised_by]
            titles_by_metric.setdefault(metric_in_words(metric), []).append(lower_first_word(declaration.title))
    if not chosen:
        return
    phrases = []
    for metric, titles in titles_by_metric.items():
        phrases.append(f"by {metric} for {join_with_conjunction(dict.fromkeys(titles))}")
    subject = "The layer and the pooling were" if len(chosen) > 1 else f"The {chosen.pop()} was"
    yield f"{subject} chosen on dev, {', and '.join(phrases)}."
    if "layer" in chosen:
        yield "Among layers that tied on dev, the middle one was taken, or the lower of two."


def _describe_hidden_states(repository: Repository) -> Iterator[str]:
    """Yield sentences on where the hidden states came from."""
    # `baseline` is "twin" (the model with random weights) or "bilstm" for an untrained baseline, and otherwise "".
    groups = [group for group in repository.groups() if not group.provenance.baseline]
    # `is_extracted` is false for vectors that the user made elsewhere and imported into the store.
    extracted = [group for group in groups if group.provenance.kind.is_extracted]
    if extracted:
        yield from _describe_extraction(extracted, repository.versions)
    imported_models = join_names(group.model for group in groups if not group.provenance.kind.is_extracted)
    if imported_models:
        yield f"The vectors of {imported_models} were made elsewhere, and imported."
    normalised_corpora = join_names(group.corpus for group in groups if group.provenance.normalised)
    if normalised_corpora:
        yield f"Text was normalised to Unicode NFC for {normalised_corpora}."
    trains = [group for group in groups if group.split == "train"]
    tests = [group for group in groups if group.split == "test"]
    yield from _describe_caps(repository, trains, "max_train_sentences", "Train was")
    yield from _describe_caps(repository, tests, "max_test_sentences", "Dev and test were each")
    if any(group.is_single_text for group in groups):
        yield "A model read each pair of texts as its tokenizer joins one."


def _describe_templates(repository: Repository, results_by_analysis: Sequence[pd.DataFrame]) -> Iterator[str]:
    """Yield a sentence for each template that models read their text in, and one on which tokens counted."""
    models = [group.model for group in repository.groups()]
    for results in results_by_analysis:
        models += list(results["model"].unique()) if "model" in results else []
    versions = repository.versions
    names_by_template: dict[str, list[str]] = {}
    for model in dict.fromkeys(models):
        template = versions.template(model)
        if template:
            name = display_name(versions.lineage(model).series or model)
            names_by_template.setdefault(template, []).append(name)
    for template, names in names_by_template.items():
        if template == CHAT:
            where = "as the user's turn in the model's own chat template, with thinking off and a fixed date"
        else:
            where = f"in the prompt {json.dumps(template, ensure_ascii=False)}"
        yield f"{join_names(names, _MAX_NAMES)} read each text {where}."
    if names_by_template:
        yield (
            "In a template, word vectors, means and likelihoods cover only the text's own tokens, and a sentence's "
            "last token is that of the whole prompt."
        )


def _describe_caps(repository: Repository, groups: Sequence[Group], setting: str, opening: str) -> Iterator[str]:
    """Yield a sentence for each value that these groups were extracted with, of a setting that caps their sentences."""
    one_group_per_split = {group.items: group for group in groups}
    corpora_by_cap: dict[int, list[str]] = {}
    for group in one_group_per_split.values():
        cap = repository.read_extraction_settings(group).get(setting)
        if cap:
            corpora_by_cap.setdefault(cap, []).append(display_name_of("corpus", group.corpus))
    for cap, corpora in corpora_by_cap.items():
        yield f"{opening} capped at a seeded sample of {cap:,} sentences a language for {join_names(corpora)}."


def _describe_extraction(groups: Sequence[Group], versions: Versions) -> Iterator[str]:
    """Yield sentences on the models, the software, the precision and the poolings that made these groups."""
    models = join_names([_describe_model(group, versions) for group in groups], _MAX_NAMES)
    library = join_names(_split_values(group.provenance.versions.get("transformers", "") for group in groups))
    device = join_names(_split_values(group.provenance.device for group in groups))
    precision = _list_values_with_models(groups, versions, lambda group: group.provenance.precision) or "its own"
    stored_types = join_names(group.dtype for group in groups)
    yield (
        f"Representations were extracted from {models}, with transformers {library} on {device} at {precision} "
        f"precision, and stored as {stored_types}. Layer 0 is the embedding output."
    )

    # `is_outdated` marks a group from an earlier version of extraction, which gave decoders no start token.
    with_start_token = []
    for group in groups:
        is_in_chat = versions.template(group.model) == CHAT  # A chat template brings its own start.
        if group.provenance.model_info.decoder and not group.is_outdated and not is_in_chat:
            with_start_token.append(group)
    decoders = join_names([_model_or_series_name(group, versions) for group in with_start_token], _MAX_NAMES)
    if decoders:
        yield f"The text of a decoder ({decoders}) followed a start token, which no pooling includes."

    for unit in POOLINGS:
        of_unit = [group for group in groups if group.unit == unit]
        poolings = _list_values_with_models(of_unit, versions, lambda group: group.pooling)
        if poolings:
            yield f"Pooling of subwords for {unit}s: {poolings}."


def _describe_model(group: Group, versions: Versions) -> str:
    """Name a group's model with its source and revision or, for a checkpoint, its series with the range of steps."""
    series = versions.lineage(group.model).series
    if series:
        steps = [versions.lineage(checkpoint).step for checkpoint in versions.members(series)]
        facts = f"{counted(len(steps), 'checkpoint')}, from step {steps[0]} to {steps[-1]}"
        base = versions.lineage(versions.members(series)[-1]).base
        if base:  # A folder is named without the user's path to it.
            facts += f", trained from {PurePath(base).name}"
        return f"{display_name(series)} ({facts})"
    name = display_name(group.model)
    # A revision is a commit on the Hugging Face Hub, or a hash of the model's files. That of an embedding service (a
    # web API that returns vectors) starts with "openai:".
    revision = group.identity["revision"].removeprefix("openai:").partition("@")[0][:_REVISION_LENGTH]
    source = group.provenance.model_info.source.partition("@")[0]
    if source and source != name:
        return f"{name} ({source}, revision {revision})"
    return f"{name} ({revision})"


def _model_or_series_name(group: Group, versions: Versions) -> str:
    return display_name(versions.lineage(group.model).series or group.model)


def _split_values(recorded: Iterable[str]) -> list[str]:
    """Split recorded texts at "+". A group that was extracted partly on each of two devices records "cpu+cuda"."""
    values = []
    for text in recorded:
        values += [value for value in text.split("+") if value]
    return values


def _list_values_with_models(groups: Sequence[Group], versions: Versions, get_value: Callable[[Group], str]) -> str:
    """List the groups' values, as in "first, last (GPT-2)". Models are named for a value that not all of them have."""
    models_by_value: dict[str, set[str]] = {}
    for group in groups:
        for value in _split_values([get_value(group)]):
            models_by_value.setdefault(value, set()).add(_model_or_series_name(group, versions))

    all_models = {_model_or_series_name(group, versions) for group in groups}
    phrases = []
    for value, models in sorted(models_by_value.items()):
        if models == all_models:
            phrases.append(value)
        else:
            phrases.append(f"{value} ({join_names(sorted(models), _MAX_NAMES)})")
    return ", ".join(phrases)
