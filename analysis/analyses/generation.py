"""Score generated text: does a model continue a prompt in the prompt's language?

`probestore generate` samples the continuations, in `extract/generation/`, and stores one result for each prompt. This
file declares the sampling's settings, identifies each continuation's language, and scores each model and language.

- A *result*, or `cell`, is a stored folder of tables. Its *address* is its path.
- A result's *slot* is its key, which for a prompt's result includes the prompt's `id`.
- A result's *notes* are facts kept beside the tables.
- A *share* is a proportion.

`resamples.as_tables` keeps the scores' bootstrap draws, so that `probestore compare` can test differences later.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.base import Analysis
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.methods.identification import is_repetitive, load_identifier
from probestore.analysis.supervised.score_rows import Row, to_rows
from probestore.common.messages import counted
from probestore.common.text_columns import count_commonest_first
from probestore.core.resources.known_corpora import BUILT_IN_PROMPTS
from probestore.core.resources.language_codes import variety_code
from probestore.core.resources.models import SERVICE_PREFIX
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import Estimate
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, MODEL
from probestore.declarations.score_warnings import CautionKind
from probestore.declarations.views import Breakdown, Continuations, Intervals, LanguageShares, Summary
from probestore.store.hashing import digest_frame
from probestore.store.records import Result, SampleNotes, StoredResult
from probestore.store.repository import Repository

_UNIDENTIFIED = CautionKind(
    "unidentified",
    "the language of {share:.0%} of continuations could not be identified, so the other shares say little",
    weight="serious",
)
_EARLIER_SAMPLES = CautionKind(
    "earlier_samples",
    "its text was sampled by an earlier version, and may be wrong until `probestore generate` is repeated",
    weight="serious",
)
_UNIDENTIFIED_LIMIT = 0.5  # From this share of unidentified continuations on, the scores get a warning.


@dataclass(frozen=True)
class Generation(Analysis):
    """Whether a model continues a prompt in the prompt's language. This says nothing of whether the text makes sense:
    read the samples.
    """

    prompts: str | None = setting("prompts")
    samples: int = setting("samples")
    max_new_tokens: int = setting("max_new_tokens")
    chat: bool = setting("chat")
    identifier: str = setting("identifier")

    name = "generation"
    title = "Generation"
    version = 5  # It rises when the scores change.
    fit_version = 2  # It rises when the stored continuations change.
    position = 75  # The report's sections are sorted by this.
    command = "generate"
    fit_part = "samples"  # The stored name of the results that hold the continuations.
    needs = Needs()
    dimensions = (CORPUS, MODEL, LANGUAGE)
    metrics = (
        Metric(
            "same_language",
            "In the prompt's language",
            headline=True,
            compared=True,
            share=True,
            statement="{score} of continuations are in the prompt's language",
        ),
        Metric("other_language", "In another language", headline=True, share=True),
        Metric("unidentified", headline=True, share=True),
        Metric("mixed", headline=True, share=True),
        Metric("repetitive", headline=True, share=True),
        Metric("category_same_language", "In the prompt's language", share=True),
        Metric("written_in", "Share", share=True),
    )
    cautions = (_UNIDENTIFIED, _EARLIER_SAMPLES)
    views = (
        LanguageShares(),
        Summary("Scores"),
        Intervals(
            "By category of prompt",
            "Intervals resample prompts, so few make them wide, and under five get none.",
            ("category_same_language",),
            down="category",
            panel="language",
        ),
        Breakdown("What the rest was written in", "Shares of all continuations.", "written_in", by="identified"),
        Continuations("generations"),
    )
    finding = Finding(
        "The share of continuations in the prompt's language.",
        question="Does the model go on in the language of its prompt?",
    )

    def plan_scores(self, repository: Repository, prompts: Sequence[Result]) -> list[Work]:
        """Return the work that scores exactly these prompts' continuations, for each model and language."""
        prompts_by_language: dict[str, list[Result]] = {}
        for prompt in prompts:
            # Results whose keys differ only in the prompt get the same hash.
            prompts_by_language.setdefault(prompt.slot.without("id").digest, []).append(prompt)
        planned = []
        for language_prompts in prompts_by_language.values():
            slot = language_prompts[0].slot.without("id")
            inputs = [prompt.address for prompt in language_prompts]
            result = self.scores.cell(slot, inputs, {"identifier": self.identifier})
            planned.append(Work((result,), partial(self._score, language_prompts)))
        return planned

    def refresh(self, repository: Repository) -> list[Work]:
        """Return the work that scores the stored continuations again, where an older version scored them."""
        planned = []
        for scores in repository.results(self.name):
            if scores.result.version >= self.version:
                continue
            prompts = [source.result for source in scores.read_sources(repository.path)]
            analysis = replace(self, identifier=scores.result.settings["identifier"])
            planned += analysis.plan_scores(repository, prompts)
        return planned

    def _score(self, prompts: Sequence[Result], root: Path, results: Sequence[Result]) -> Iterator[Output]:
        """Yield the scores of one model and language, with its continuations and what each was identified as."""
        continuations = self._identify(prompts, root)
        # `variety_code` gives the ISO 639-3 code that the identifier uses for a language, such as `swh` for Swahili.
        is_same = continuations["identified"] == variety_code(results[0].slot.language)
        is_unidentified = continuations["identified"] == ""
        is_other = ~is_same & ~is_unidentified
        masks = {
            "same_language": is_same,
            "other_language": is_other,
            "unidentified": is_unidentified,
            "mixed": continuations["mixed"],
            "repetitive": continuations["repetitive"],
        }
        shares = {name: _estimate_share(continuations, mask) for name, mask in masks.items()}
        rows = to_rows(shares) + _break_down(continuations, is_same, is_other)
        notes = prompts[0].read_stored(root).notes_as(SampleNotes)
        # There are no seeds to give a standard deviation. `facts` are columns that describe the model.
        scores = pd.DataFrame(rows).drop(columns="seed_sd").assign(**notes.facts)

        warnings = []
        if is_unidentified.mean() >= _UNIDENTIFIED_LIMIT:
            warnings.append(_UNIDENTIFIED.of(share=is_unidentified.mean()))
        if prompts[0].version < self.fit_version:  # The text was sampled by an older version of `generate`.
            warnings.append(_EARLIER_SAMPLES.of())
        if warnings:
            scores = scores.assign(warning=score_warnings.encode(warnings))
        # Two results can be compared in pairs only if their `labels` are equal. Here that is a hash of the prompts.
        notes = replace(notes, labels=digest_frame(continuations[["id", "prompt"]].drop_duplicates()))
        yield self.output(results[0], scores, notes, generations=continuations, **resamples.as_tables({"": shares}))

    def _identify(self, prompts: Sequence[Result], root: Path) -> pd.DataFrame:
        """Return a row for each continuation, with its prompt's `id` and three further columns.

        `identified` is its language's code, or "". `mixed` is whether it has much of a second script or language, and
        `repetitive` whether it mostly repeats itself.
        """
        identifier = load_identifier(self.identifier)
        tables = [prompt.read(root).assign(id=prompt.slot.own["id"]) for prompt in prompts]
        continuations = pd.concat(tables, ignore_index=True)
        texts = continuations["text"]
        return continuations.assign(
            identified=texts.map(identifier.identify),
            mixed=texts.map(identifier.is_mixed),
            repetitive=texts.map(is_repetitive),
        )

    def describe(self, entry: StoredResult) -> Iterator[str]:
        """Yield sentences for the report's methods, on how the text was sampled."""
        sampling = entry.notes_as(SampleNotes).sampling
        if sampling["chat"]:
            template = "in its chat template"
        elif "template" in sampling:
            template = "in the model's template"
        elif sampling["source"].startswith(SERVICE_PREFIX):  # The model ran behind a web API.
            template = "as plain text, to which the service may have applied a chat template, as Ollama does"
        else:
            template = "with no chat template"
        yield (
            f"Each prompt got {counted(sampling['samples'], 'continuation')}, of up to "
            f"{sampling['max_new_tokens']} tokens, {template}, and languages were identified by "
            f"{entry.result.settings['identifier']}."
        )
        if entry.slot.corpus == BUILT_IN_PROMPTS:
            yield "The built-in prompts are model-written and model-translated."


def _estimate_share(continuations: pd.DataFrame, mask: pd.Series) -> Estimate:
    """Return the share of continuations that `mask` marks.

    The continuations of one prompt are alike, so the interval resamples whole prompts.
    """
    return metrics.share(continuations["id"], mask.to_numpy())


def _break_down(continuations: pd.DataFrame, is_same: pd.Series, is_other: pd.Series) -> list[Row]:
    """Return rows for each category of prompt, and for each other language that the model wrote in."""
    rows = []
    categorised = continuations[continuations["category"] != ""]
    for category, in_category in categorised.groupby("category"):
        share = _estimate_share(in_category, is_same[in_category.index])
        rows.append(share.row("category_same_language", category=category))
    for language in count_commonest_first(continuations["identified"][is_other]).index:
        share = _estimate_share(continuations, continuations["identified"] == language)
        rows.append(share.row("written_in", identified=language))
    return rows
