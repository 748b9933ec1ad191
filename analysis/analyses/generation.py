"""Scoring generated text: is it in the language of its prompt?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.base import Analysis
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.methods.identification import is_repetitive, load_identifier
from probestore.common.text_columns import commonest_first
from probestore.core.resources.known_corpora import BUILT_IN_PROMPTS
from probestore.core.resources.languages import variety
from probestore.core.resources.models import SERVICE
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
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
_MOST_UNIDENTIFIED = 0.5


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

    name, title, version, fit_version, position = "generation", "Generation", 5, 2, 75
    command, fit_part = "generate", "samples"
    needs = Needs()
    dimensions = (CORPUS, MODEL, LANGUAGE)
    metrics = (
        Metric("same_language", "In the prompt's language", headline=True, compared=True, share=True),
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
    finding = Finding("The share of continuations in the prompt's language.")

    def plan_scores(self, repository: Repository, prompts: Sequence[Result]) -> list[Work]:
        """A cell of scores for each model and language, over exactly these cells of samples."""
        gathered: dict[str, list[Result]] = {}
        for cell in prompts:
            gathered.setdefault(cell.slot.without("id").digest, []).append(cell)
        planned = []
        for own in gathered.values():
            inputs = [cell.address for cell in own]
            scores = self.scores.cell(own[0].slot.without("id"), inputs, {"identifier": self.identifier})
            planned.append(Work((scores,), partial(self._score, own)))
        return planned

    def refresh(self, repository: Repository) -> list[Work]:
        """Score again, from the stored samples, what an earlier version scored."""
        planned = []
        for entry in repository.results(self.name):
            if entry.result.version >= self.version:
                continue
            prompts = [source.result for source in entry.sources(repository.path)]
            planned += replace(self, identifier=entry.result.settings["identifier"]).plan_scores(repository, prompts)
        return planned

    def _score(self, prompts: Sequence[Result], root: Path, cells: Sequence[Result]) -> Iterator[Output]:
        identifier = load_identifier(self.identifier)
        table = pd.concat([cell.read(root).assign(id=cell.slot.own["id"]) for cell in prompts], ignore_index=True)
        table = table.assign(
            identified=table["text"].map(identifier.identify),
            mixed=table["text"].map(identifier.is_mixed),
            repetitive=table["text"].map(is_repetitive),
        )
        same, unknown = table["identified"] == variety(cells[0].slot.language), table["identified"] == ""
        flags = {"same_language": same, "other_language": ~same & ~unknown, "unidentified": unknown}
        flags |= {name: table[name] for name in ("mixed", "repetitive")}
        # Samples of one prompt go together, so prompts are what is resampled.
        shares = {name: metrics.share(table["id"], hits.to_numpy()) for name, hits in flags.items()}
        rows = [estimate.row(name) for name, estimate in shares.items()]
        for category, own in table[table["category"] != ""].groupby("category"):
            estimate = metrics.share(own["id"], same[own.index].to_numpy())
            rows.append(estimate.row("category_same_language", category=category))
        for other in commonest_first(table["identified"][flags["other_language"]]).index:
            estimate = metrics.share(table["id"], (table["identified"] == other).to_numpy())
            rows.append(estimate.row("written_in", identified=other))
        notes = prompts[0].stored(root).notes_as(SampleNotes)
        scores = pd.DataFrame(rows).drop(columns="seed_sd").assign(**notes.facts)
        warnings = [_UNIDENTIFIED.of(share=unknown.mean())] if unknown.mean() >= _MOST_UNIDENTIFIED else []
        if prompts[0].version < self.fit_version:
            warnings.append(_EARLIER_SAMPLES.of())
        if warnings:
            scores = scores.assign(warning=score_warnings.encode(warnings))
        notes = replace(notes, labels=digest_frame(table[["id", "prompt"]].drop_duplicates()))
        yield self.output(cells[0], scores, notes, generations=table, **resamples.tables({"": shares}))

    def describe(self, entry: StoredResult) -> Iterator[str]:
        sampling = entry.notes_as(SampleNotes).sampling
        template = "in its chat template" if sampling["chat"] else "with no chat template"
        if sampling["source"].startswith(SERVICE) and not sampling["chat"]:
            template = "as plain text, to which the service may have applied a chat template, as Ollama does"
        yield (
            f"Each prompt was continued {sampling['samples']} times, for up to {sampling['max_new_tokens']} tokens, "
            f"{template}, and languages were identified by {entry.result.settings['identifier']}."
        )
        if entry.slot.corpus == BUILT_IN_PROMPTS:
            yield "The built-in prompts are model-written and model-translated."
