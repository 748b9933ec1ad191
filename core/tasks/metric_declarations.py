"""Declares, for each metric that a probing task can have, the scores that tables and the report show with it.

A probe's accuracy, for example, is shown with its baselines' accuracies, and with its differences from them, such as
selectivity. Each `Metric` names one such score, and says how to label and read it. They are stored with the results.
`task_metrics.py` says how the scores are computed.

The baselines are a control task (random labels), the model's *twin* (the same architecture with random weights), an
untrained BiLSTM, each text of a pair alone, and *trivial* predictors that need no vectors, such as the majority class.

In a `Metric`:

- `headline` puts the score in summary tables.
- `compared` makes `compare` test it by default.
- `terms` names the scores that the report tests against each other.
- `model_free` marks a score that is the same at every layer.
- `reading` is the report's text on how to read the score.
- `statement` and `called` are the findings' words for a score and for a baseline.
- `shows_peak` also shows the score at the layer where it is itself best on dev.
"""

from collections.abc import Mapping
from dataclasses import replace

from probestore.core.tasks.baselines import BASELINES, TRIVIAL, TRIVIAL_FOR_LABEL_SETS, TRIVIAL_FOR_NUMBERS
from probestore.declarations.declaration import Metric

NOVEL = "novel_"  # Starts the name of a score on only those sentences that are not in train.

# The report's paragraphs on how to read each score.
_SELECTIVITY = (
    "Selectivity is a probe's accuracy minus its accuracy on a control task, in which each distinct word or mention "
    "has one random label. It is high where the layer, and not the probe's memory, holds the answer. Compare it "
    "between models and layers, not between languages: words unseen in train cap the control."
)
_ACCURACY = "Accuracy is the share of the labels that a probe on one layer gets right."
_BILSTM = "What lies above the untrained BiLSTM is what the model adds to a random encoding of the same words."
_GAIN = (
    "Gain is a probe's score minus that of the same probe on the model's untrained twin, so it is what training added. "
    "Read both terms: a weak probe on the twin would inflate it."
)
_SINGLE_TEXTS = (
    "The same probe is also trained on each text of the pairs alone. What it scores there is given away by that text, "
    "so only the lead over the better of the two shows that a layer relates them."
)
_LABEL_SETS = (
    "A text can have several labels. Macro-F1 is the mean of the labels' F1, so a rare label counts as much as a "
    "common one. Micro-F1 counts every label of every text alike."
)
_F1 = "Entity-level F1 of a probe on each layer."

_MACRO_SELECTIVITY = f"This task is scored by macro-F1, which stands for accuracy in what follows. {_SELECTIVITY}"
_MACRO_GAIN = f"This task is scored by macro-F1 over the types of entity. {_GAIN}"
_MACRO = "Macro-F1 of a probe on each layer: every class counts alike, however rare."

_R2 = (
    "R² of a probe on each layer: the share of the labels' variance that it explains. Zero is no better than their "
    "mean, and a probe can score below that."
)
_SPEARMAN = "Spearman's correlation between the labels and a probe's predictions: how well each layer ranks the items."
_NUMBER_SELECTIVITY = f"The labels are numbers, so {{}} stands for accuracy in what follows. {_SELECTIVITY}"

# What the findings call each baseline, by the start of its scores' names.
_CALLED = {
    "control": "the control",
    "untrained": "the untrained twin",
    "bilstm": "an untrained BiLSTM",
    "first_text": "the first text alone",
    "second_text": "the second text alone",
    "lookup": "lookup",
    "majority": "the majority class",
    "mean": "the mean of train",
    "every_label": "a guess of every label",
    "bag_of_words": "a bag of words",
}
# How the findings state each score.
_STATEMENTS = {
    "accuracy": "{score} of labels are right",
    "spearman": "the rank correlation is {score}",
}


def _trivial_baselines(score: str, labels: Mapping[str, str]) -> list[Metric]:
    """Declare `score` for each predictor that needs no vectors. `labels` has what tables call each, by its name."""
    return [Metric(f"{name}_{score}", label, model_free=True, called=_CALLED[name]) for name, label in labels.items()]


def _baseline_names(score: str, trivial: Mapping[str, str] = TRIVIAL) -> tuple[str, ...]:
    """Return the name of every baseline's `score`, such as `control_accuracy`."""
    names = [baseline.prefix + score for baseline in BASELINES]
    names += [f"{name}_{score}" for name in trivial]
    return tuple(names)


def _difference(name: str, score: str, baseline: str, reading: str) -> Metric:
    """Declare the metric that is `score` minus `baseline`."""
    return Metric(
        name,
        headline=True,
        terms=(score, baseline),
        reading=reading,
        compared=True,
        with_interval=True,
        shows_peak=True,
    )


def _on_novel_sentences(score: str, label: str, trivial: Mapping[str, str] = TRIVIAL) -> Metric:
    """Declare `score` on the sentences that are not in train."""
    baselines = tuple(f"{name}_{NOVEL}{score}" for name in trivial)
    return Metric(NOVEL + score, f"{label}, not in train", headline=True, baselines=baselines)


def _with_baselines(
    score: str, label: str, reading: str, selectivity_reading: str, trivial: Mapping[str, str] = TRIVIAL
) -> list[Metric]:
    """Declare a task's own `score`, its baselines' scores, and its differences from those.

    `label` is the score's name as it stands within a sentence. `reading` and `selectivity_reading` are the report's
    paragraphs on how to read the score and its selectivity.
    """
    control = f"control_{score}"
    bilstm = f"bilstm_{score}"
    heading = label[0].upper() + label[1:]
    return [
        Metric(
            score,
            heading,
            headline=True,
            compared=True,
            baselines=_baseline_names(score, trivial),
            terms=(score, bilstm, control),
            reading=reading,
            statement=_STATEMENTS.get(score, ""),
        ),
        _on_novel_sentences(score, heading, trivial),
        _difference("selectivity", score, control, selectivity_reading),
        Metric(control, f"Control {label}", headline=True, called=_CALLED["control"]),
        Metric(bilstm, f"BiLSTM {label}", headline=True, model_free=True, reading=_BILSTM, called=_CALLED["bilstm"]),
        Metric(f"untrained_{score}", f"Untrained twin's {label}", called=_CALLED["untrained"]),
        Metric("bilstm_gain", "Gain over BiLSTM", terms=(score, bilstm)),
        Metric(
            f"first_text_{score}",
            f"First text's {label}",
            headline=True,
            reading=_SINGLE_TEXTS,
            called=_CALLED["first_text"],
        ),
        Metric(f"second_text_{score}", f"Second text's {label}", headline=True, called=_CALLED["second_text"]),
        Metric("first_text_gain", "Gain over the first text", terms=(score, f"first_text_{score}")),
        Metric("second_text_gain", "Gain over the second text", terms=(score, f"second_text_{score}")),
        *_trivial_baselines(score, trivial),
    ]


_LABEL_F1 = Metric("label_f1", "F1")
_MACRO_F1 = Metric("macro_f1", "Macro-F1", headline=True, baselines=_baseline_names("macro_f1"))

SHOWN_WITH_ACCURACY = (*_with_baselines("accuracy", "accuracy", _ACCURACY, _SELECTIVITY), _LABEL_F1, _MACRO_F1)
SHOWN_WITH_MACRO_F1 = (
    *_with_baselines("macro_f1", "macro-F1", _MACRO, _MACRO_SELECTIVITY),
    _LABEL_F1,
    Metric("accuracy", headline=True, baselines=_baseline_names("accuracy")),
)
SHOWN_WITH_LABEL_SETS = (
    *_with_baselines("macro_f1", "macro-F1", _LABEL_SETS, _MACRO_SELECTIVITY, TRIVIAL_FOR_LABEL_SETS),
    _LABEL_F1,
    Metric("micro_f1", "Micro-F1", headline=True, baselines=_baseline_names("micro_f1", TRIVIAL_FOR_LABEL_SETS)),
    *_trivial_baselines("micro_f1", TRIVIAL_FOR_LABEL_SETS),
)
SHOWN_WITH_ENTITY_F1 = (
    Metric(
        "f1",
        headline=True,
        baselines=("untrained_f1", "lookup_f1"),
        terms=("f1", "untrained_f1"),
        reading=_F1,
        statement="entities are found with an F1 of {score}",
        compared=True,
    ),
    _on_novel_sentences("f1", "F1"),
    _difference("gain", "f1", "untrained_f1", _GAIN),
    Metric("untrained_f1", "Untrained twin's F1", headline=True, called=_CALLED["untrained"]),
    _MACRO_F1,
    *_trivial_baselines("f1", {name: TRIVIAL[name] for name in ("lookup", "majority")}),
    _LABEL_F1,
)
SHOWN_WITH_ENTITY_MACRO_F1 = (
    replace(_MACRO_F1, terms=("macro_f1", "untrained_macro_f1"), reading=_MACRO, compared=True),
    _on_novel_sentences("macro_f1", "Macro-F1"),
    _difference("gain", "macro_f1", "untrained_macro_f1", _MACRO_GAIN),
    Metric("untrained_macro_f1", "Untrained twin's macro-F1", headline=True, called=_CALLED["untrained"]),
    Metric("f1", headline=True, baselines=("lookup_f1",)),
)
SHOWN_WITH_R2 = (
    *_with_baselines("r2", "R²", _R2, _NUMBER_SELECTIVITY.format("R²"), TRIVIAL_FOR_NUMBERS),
    Metric("spearman", headline=True, with_interval=True, baselines=_baseline_names("spearman", TRIVIAL_FOR_NUMBERS)),
)
SHOWN_WITH_SPEARMAN = (
    *_with_baselines(
        "spearman", "Spearman", _SPEARMAN, _NUMBER_SELECTIVITY.format("Spearman's correlation"), TRIVIAL_FOR_NUMBERS
    ),
    Metric("r2", "R²", headline=True, with_interval=True, baselines=_baseline_names("r2", TRIVIAL_FOR_NUMBERS)),
)
