"""The sentences of a report's methods on its intervals and its paired tests. `methods.py` writes the rest.

A *declaration* is an analysis's description of itself as data. A stored result's `notes` are facts kept beside its
tables, and a *series* is the checkpoints of one training run.
"""

from collections.abc import Iterator, Sequence

import pandas as pd

from probestore.common.errors import join_names
from probestore.core.settings.setting_groups import READ_PROMPTS
from probestore.core.tasks.estimates import RESAMPLES
from probestore.core.tasks.score_groups import BASELINE, LAYERS, MODELS, STEPS
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import FEATURE
from probestore.reports.labels import display_name_of, has_values, join_with_conjunction
from probestore.store.records import BY_SHARED_TEXT
from probestore.store.repository import Repository

_RESAMPLES_TABLE = "draws"  # Where a stored result keeps its resamples.
_MAX_LANGUAGES = 100  # Named in one list.

# For each kind of test: what was tested, and what Holm's correction covers.
_TESTS = {
    MODELS: ("Models were tested against each other", ["pairs of models", "languages"]),
    BASELINE: ("Each model was tested against its baselines", ["models", "languages"]),
    STEPS: ("A series's last step was tested against its first, each at its best layer", ["languages"]),
    LAYERS: ("A series's last step was tested against its first at each layer", ["layers", "languages"]),
}


def describe_intervals(repository: Repository, analyses: Sequence[tuple[Declaration, pd.DataFrame]]) -> Iterator[str]:
    """Yield sentences on how the bootstrap's intervals were made, if the results have any."""
    resampled = []
    for declaration, results in analyses:
        # An analysis that resamples nothing, such as similarity, describes its own intervals.
        is_resampled = any(_RESAMPLES_TABLE in result.tables for result in repository.scores(declaration.name))
        if results["low"].notna().any() and (is_resampled or "intervals" not in declaration.methods_text):
            resampled.append((declaration, results[results["low"].notna()]))
    if not resampled:
        return
    yield from _describe_resampling(repository, [declaration for declaration, _ in resampled])
    yield _describe_interval_kinds(resampled)
    if any("seeds" in results and (results["seeds"] > 1).any() for _, results in resampled):
        yield "Scores with several seeds are their mean, and the intervals cover the seeds too."


def _describe_resampling(repository: Repository, declarations: Sequence[Declaration]) -> Iterator[str]:
    """Say what the bootstrap resampled: sentences, prompts or, in some languages, whole documents."""
    languages_with_documents = set()
    has_shared_texts = False
    units = set()
    for declaration in declarations:
        for result in repository.scores(declaration.name):
            documents = result.notes.documents or ""  # Set if the bootstrap resampled more than single sentences.
            if documents.startswith(BY_SHARED_TEXT):
                has_shared_texts = True
            if declaration.command in READ_PROMPTS:
                units.add("prompts")
            elif documents and not documents.startswith(BY_SHARED_TEXT):
                languages_with_documents.add(display_name_of("language", result.slot.language) or result.slot.corpus)
            else:
                units.add("sentences")
    phrases = sorted(units, reverse=True)
    if languages_with_documents:
        phrases.append(f"documents (in {join_names(sorted(languages_with_documents), _MAX_LANGUAGES)})")
    yield f"95% intervals come from {RESAMPLES:,} bootstrap resamples of {join_with_conjunction(phrases, 'or')}."
    if has_shared_texts:
        yield "Items that share a text were resampled together."


def _describe_interval_kinds(analyses: Sequence[tuple[Declaration, pd.DataFrame]]) -> str:
    """Say which of the two kinds of interval the scores have."""
    has_shares = False
    has_others = False
    for declaration, results in analyses:
        for name in results["metric"].unique():
            # A difference, such as selectivity, is shown in per cent too.
            is_share = declaration.is_share(name) and not declaration.is_difference(name)
            has_shares |= is_share
            has_others |= not is_share
    if not has_shares:
        return "All are t intervals."
    if not has_others:
        return "Proportions have Korn and Graubard's intervals."
    return "Proportions have Korn and Graubard's intervals, and other scores t intervals, paired for differences."


def describe_tests(tests: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence for each kind of paired test that gave a p-value, and one on how all were made."""
    if tests.empty or tests["p"].isna().all():
        return
    tests = tests[tests["p"].notna()]
    yield "All tests are paired over the resamples and any seeds, and are two-sided."
    for kind, (tested, family) in _TESTS.items():
        of_kind = tests[tests["test"] == kind]
        if of_kind.empty:
            continue
        if has_values(of_kind, FEATURE.name):
            family = [*family, "morphological features"]
        scope = "for each baseline" if kind == BASELINE else "of a task and corpus"
        yield f"{tested}, with Holm's correction over the {join_with_conjunction(family)} {scope}."
        if kind == MODELS and (tests["test"] == STEPS).any():
            yield "A series entered at its best step on test, and the correction counted the pairs of all its steps."
