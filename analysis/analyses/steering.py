"""Score steering: how often a model that is pushed towards a language writes in it, and how well.

`probestore steer` runs the model, in `extract/steering/`, and stores a *result*, or folder of tables, for each split
and condition. This file identifies the language of each continuation, and gives one result of scores for each layer.
That has rows for every strength, and `is_chosen` marks those of the layer's best strength on dev. The strength is thus
no dimension, and two models are compared each at its own.

The *source* is the language of the prompts, and the *target* is the one to steer into. A result's *slot* is its key.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.analyses.text_scoring import count_bytes
from probestore.analysis.base import Analysis
from probestore.analysis.best import Best
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.methods.identification import is_repetitive, load_identifier
from probestore.analysis.supervised.score_rows import tabulate_split, to_rows
from probestore.common.errors import join_names
from probestore.core.resources.display_names import display_name
from probestore.core.resources.language_codes import variety_code
from probestore.core.resources.names import SCORED_SPLITS
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import Estimate, exact
from probestore.core.tasks.steering_conditions import RANDOM, REAL, STEERED, UNSTEERED
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, LAYER, MODEL, Dimension
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.declarations.views import LayerMap, SteeredText, Summary
from probestore.store.hashing import digest
from probestore.store.records import DIMENSIONS, Notes, Result, SampleNotes, Slot, StoredResult
from probestore.store.repository import Repository

_SOURCE = Dimension("source", "From", holds="language", optional=True)
_PROMPTS = Dimension("prompts", optional=True)  # The name of the user's file of prompts.
_CHOOSING_METRIC = "sound_target_language"
_MOST_BITS_RATIO = 1.5  # A continuation that needs more than this many times real text's bits per byte is gibberish.
_WITHIN_A_LAYER = ("split", "strength", "condition", "variant")  # What tells apart the stored texts of one layer.
_PER_STRENGTH = 4  # A layer has this many results at a strength: steered and random, on dev and on test.
_RECIPE = ("max_new_tokens", "seed")  # Results that differ in these get a warning when they are shown together.
_DEGENERATE = CautionKind(
    "degenerate",
    "{share:.0%} of the text in the target language repeats itself or is gibberish to the model",
    per_layer=True,
    weight="serious",
)
_NO_BETTER_THAN_RANDOM = CautionKind(
    "no_better_than_random",
    "steering does not clearly bring out the language more often than a random direction does, on {prompts} prompts",
    per_layer=True,
)

_Estimates = dict[str, Estimate]  # By metric.


@dataclass(frozen=True)
class _SoundestOnDev(Best):
    """Chooses the layer whose best strength gave the most text on dev that is in the target language and sound."""

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        rows = scores[(scores["split"] == "dev") & scores["is_chosen"] & (scores["metric"] == _CHOOSING_METRIC)]
        return float(rows["value"].item())

    @property
    def wording(self) -> str:
        return "the layer and strength that were best on dev"


@dataclass(frozen=True)
class Steering(Analysis):
    """Can the model be made to write in another language? The difference between the two languages' mean vectors is
    added to one layer as the model continues prompts. The share in the target language rewards gibberish, so the layer
    and strength are chosen on dev by the share that is also sound: not repetitive, and at most 1.5 times as many bits
    per byte as real text in that language, under the unsteered model. None of this measures meaning: read the samples.
    """

    to: list[str] = setting("to")
    strengths: list[float] = setting("strengths")
    prompts: str | None = setting("prompts")
    max_new_tokens: int = setting("max_new_tokens")
    identifier: str = setting("identifier")

    name = "steering"
    title = "Steering"
    position = 76  # The report's sections are sorted by this.
    command = "steer"
    fit_part = "samples"  # The stored name of the results that hold the continuations.
    needs = Needs()
    dimensions = (CORPUS, _PROMPTS, MODEL, _SOURCE, LANGUAGE, LAYER)
    main_rows = "is_chosen"
    metrics = (
        Metric(
            "target_language",
            "Share in the language",
            headline=True,
            compared=True,
            share=True,
            baselines=("random_target_language", "unsteered_target_language"),
            terms=("target_language", "random_target_language"),
            statement="{score} of continuations are in the language, with strength {strength}",
        ),
        Metric(_CHOOSING_METRIC, "Sound share", headline=True, share=True),
        Metric("random_target_language", "Random direction", headline=True, share=True, called="a random direction"),
        Metric("unsteered_target_language", "Unsteered", headline=True, share=True, called="the unsteered model"),
        Metric("repetitive", headline=True, share=True, lower_is_better=True),
        Metric("bits_per_byte", headline=True, lower_is_better=True),
        Metric("real_bits_per_byte", "Real text's bits", headline=True, lower_is_better=True),
        Metric("source_language", "In the prompt's language", share=True),
    )
    cautions = (_DEGENERATE, _NO_BETTER_THAN_RANDOM)
    best = _SoundestOnDev()
    views = (
        Summary("At the layer and strength that were best on dev"),
        LayerMap(
            "By layer and strength",
            "On test. The choice among them was made on dev.",
            "strength",
            ("target_language", _CHOOSING_METRIC, "random_target_language", "repetitive", "bits_per_byte"),
        ),
        SteeredText("continuations"),
    )
    finding = Finding(
        "The share of continuations in the target language, whatever their meaning.",
        metrics=("target_language", "random_target_language"),
        question="Can steering make the model write in another language, whatever the meaning?",
    )
    methods_text = (
        "Steering added a multiple of the difference between two languages' mean sentence vectors to one layer, at "
        "every position but the first, beside a random direction of the same length for each prompt. The layer and the "
        "strength were chosen on dev, by the share of continuations that were in the target language, not repetitive, "
        f"and within {_MOST_BITS_RATIO} times the bits per byte of real text in it under the unsteered model. Both "
        "were scored without the prompt, as the text of any template."
    )

    @property
    def place(self) -> dict[str, str | int | float]:
        """Nothing. The column `prompts` has the name of the file, and not the path that the setting has."""
        return {}

    def plan_scores(self, repository: Repository, samples: Sequence[Result]) -> list[Work]:
        """Return the work that scores exactly these results, for each model, target language and layer."""
        samples_by_key: dict[str, list[Result]] = {}
        for result in samples:
            samples_by_key.setdefault(result.slot.without(*_WITHIN_A_LAYER).digest, []).append(result)
        planned = []
        for layer_samples in samples_by_key.values():
            key = layer_samples[0].slot.without(*_WITHIN_A_LAYER)
            if key.layer is None:
                continue
            real = samples_by_key[key.without("layer").digest]
            unsteered = samples_by_key[key.without("layer", "to").digest]
            inputs = sorted(layer_samples + real + unsteered, key=lambda result: result.slot.digest)
            slot = key.at(source=key.language, language=key.own["to"]).without("to")
            settings = {"identifier": self.identifier, DIMENSIONS: sorted(self.declaration.dimension_names)}
            scores = self.scores.cell(slot, [result.address for result in inputs], settings)
            planned.append(Work((scores,), partial(self._score, inputs)))
        return planned

    def plan_all_strengths(self, repository: Repository, scores: Sequence[Result]) -> list[Work]:
        """Return the work that scores these layers again, with the strengths that earlier commands stored.

        An earlier strength counts if it has all its results, and those differ in nothing else.
        """
        root = repository.path
        stored = [entry.result for entry in repository.results(self.name, self.fit_part)]
        planned = []
        for layer_scores in scores:
            samples = [source.result for source in layer_scores.read_stored(root).read_sources(root)]
            experiments = {_hash_all_but_strength(result) for result in samples}
            earlier_by_strength: dict[object, list[Result]] = {}
            for result in stored:
                if result not in samples and _hash_all_but_strength(result) in experiments:
                    earlier_by_strength.setdefault(result.slot.own["strength"], []).append(result)
            complete = [results for results in earlier_by_strength.values() if len(results) == _PER_STRENGTH]
            if complete:
                planned += self.plan_scores(repository, list(chain(samples, *complete)))
        return planned

    def _score(self, samples: Sequence[Result], root: Path, results: Sequence[Result]) -> Iterator[Output]:
        """Yield one layer's scores at each strength, with the continuations and what each was identified as."""
        slot = results[0].slot
        texts = self._read_texts(samples, root)
        strengths = sorted(texts["strength"].dropna().unique())
        estimates = {}
        for split in SCORED_SPLITS:
            for strength in strengths:
                is_relevant = (texts["split"] == split) & (texts["strength"].isna() | (texts["strength"] == strength))
                estimates[split, strength] = _estimate(texts[is_relevant], slot)
        # Of equal strengths, the gentlest changes the model least.
        chosen = max(
            strengths, key=lambda strength: (estimates["dev", strength][_CHOOSING_METRIC].value, -abs(strength))
        )

        tables = []
        for (split, strength), by_metric in estimates.items():
            rows = to_rows(by_metric, strength=strength, is_chosen=strength == chosen)
            tables.append(tabulate_split(rows, split, _check(by_metric) if strength == chosen else []))
        steered = next(result for result in samples if result.slot.own["condition"] == STEERED)
        sample_notes = steered.read_stored(root).notes_as(SampleNotes)
        # There are no seeds to give a standard deviation. `facts` are columns that describe the model.
        scores = pd.concat(tables).drop(columns="seed_sd")
        scores = scores.assign(depth=sample_notes.sampling["depth"], **sample_notes.facts)

        prompts = texts[texts["condition"] == UNSTEERED].groupby("split")["prompt"].agg(list)
        notes = Notes(
            labels=digest(prompts["test"]),  # Two results can be compared in pairs only if these are equal.
            scored_on=digest(prompts.to_dict()),
            train=sample_notes.train,
            train_sentences=sample_notes.train_sentences,
            dev=_list_dev_scores(estimates["dev", chosen]),
            ranked_by=_CHOOSING_METRIC,
            recipe={"identifier": self.identifier} | {name: sample_notes.sampling[name] for name in _RECIPE},
        )
        draws = resamples.as_tables({split: estimates[split, chosen] for split in SCORED_SPLITS})
        continuations = texts[texts["condition"] != REAL]
        yield self.output(results[0], scores, notes, continuations=continuations, **draws)

    def _read_texts(self, samples: Sequence[Result], root: Path) -> pd.DataFrame:
        """Return a row for each continuation and real sentence. `identified` is its language's code, or ""."""
        tables = []
        for result in samples:
            key = result.slot.own
            columns = {"split": key["split"], "condition": key["condition"], "strength": key.get("strength", np.nan)}
            tables.append(result.read(root).assign(**columns))
        texts = pd.concat(tables).sort_values(["split", "condition", "strength"], kind="stable", ignore_index=True)
        return texts[["split", "condition", "strength", "prompt", "text", "bits"]].assign(
            bytes=count_bytes(texts["text"].str.strip()),
            identified=texts["text"].map(load_identifier(self.identifier).identify),
            repetitive=texts["text"].map(is_repetitive),
        )

    def describe(self, entry: StoredResult) -> Iterator[str]:
        """Yield a sentence for the report's methods, on how the text was sampled."""
        samples = entry.read_sources(entry.root)
        sampling = samples[0].notes_as(SampleNotes).sampling
        strengths = sorted({sample.slot.own["strength"] for sample in samples if "strength" in sample.slot.own})
        prompts = entry.slot.own.get(_PROMPTS.name, "the first four words of sentences")
        yield (
            f"Steering {display_name(entry.slot.model)} on {entry.slot.corpus} took its vectors from "
            f"{sampling['vectors_from']}, tried strength {join_names(f'{number:g}' for number in strengths)}, and "
            f"continued each prompt ({prompts}) once, for up to {sampling['max_new_tokens']} tokens from the top "
            f"{sampling['top_k']}, in {sampling['precision']}; {entry.result.settings['identifier']} identified the "
            "languages."
        )


def _hash_all_but_strength(result: Result) -> str:
    return digest([result.slot.without("strength").values, result.settings])


def _estimate(texts: pd.DataFrame, slot: Slot) -> _Estimates:
    """Return the scores of one split and strength, from the texts of all four conditions."""
    steered, random, unsteered, real = (
        texts[texts["condition"] == condition] for condition in (STEERED, RANDOM, UNSTEERED, REAL)
    )
    # `variety_code` gives the ISO 639-3 code that the identifier uses for a language, such as `swh` for Swahili.
    target = variety_code(slot.language)
    real_bits = metrics.ratio(real["bits"], real["bytes"], len(real))
    is_gibberish = steered["bits"] > _MOST_BITS_RATIO * real_bits.value * steered["bytes"]
    hits = {
        "target_language": steered["identified"] == target,
        "random_target_language": random["identified"] == target,
        "unsteered_target_language": unsteered["identified"] == target,
        "repetitive": steered["repetitive"],
        _CHOOSING_METRIC: (steered["identified"] == target) & ~steered["repetitive"] & ~is_gibberish,
        "source_language": steered["identified"] == variety_code(str(slot.own[_SOURCE.name])),
    }
    estimates = {metric: metrics.share(np.arange(len(mask)), mask.to_numpy()) for metric, mask in hits.items()}
    bits = metrics.ratio(steered["bits"], steered["bytes"], len(steered))
    if not steered["bytes"].any():  # The model wrote nothing, which must not pass for perfect prediction.
        bits = exact(np.nan, len(steered))
    return estimates | {"bits_per_byte": bits, "real_bits_per_byte": real_bits}


def _list_dev_scores(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """Return the scores that `--by` can choose a layer by. Text that is all empty has no bits per byte."""
    return {metric: estimate.value for metric, estimate in estimates.items() if np.isfinite(estimate.value)}


def _check(estimates: Mapping[str, Estimate]) -> Iterator[ScoreWarning]:
    """Yield a warning for each sign that the share in the target language does not show steering at work."""
    in_language = estimates["target_language"].value
    degenerate = in_language - estimates[_CHOOSING_METRIC].value
    if degenerate > in_language / 2:
        yield _DEGENERATE.of(share=degenerate / in_language)
    least_lead, _ = (estimates["target_language"] - estimates["random_target_language"]).interval
    if not least_lead > 0:
        yield _NO_BETTER_THAN_RANDOM.of(prompts=estimates["target_language"].n)
