"""The warnings that stand beside scores, and how they are stored and put into words.

A `CautionKind` is a kind of warning: a code and a message template. A `ScoreWarning` is one warning of that kind: the
code and the values for the template. Only the code and the values are stored, so the wording can change without
touching stored results. This file also lists the kinds that all analyses share.

In the templates, `share` is a proportion from 0 to 1.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from string import Formatter
from typing import Any, Literal

from probestore.common.errors import join_names
from probestore.common.spellings import metric_in_words, to_plain_python

Weight = Literal["serious", "usual", "minor"]  # From the most to the least important.
SEPARATOR = "; "  # Between the warnings in one text.
_JSON_START = '[{"code":'  # How every text from `encode` starts, unless it is empty.
_MAX_LISTED = 8  # Items shown of a field that is a list.


@dataclass(frozen=True)
class ScoreWarning:
    """One warning about a score.

    Attributes
    ----------
    code
        The code of its `CautionKind`.
    fields
        The values for that kind's template.
    about
        The language or model that the warning concerns, in a row that involves several.
    """

    code: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    about: str = ""


@dataclass(frozen=True)
class CautionKind:
    """A kind of warning that can stand beside a score.

    Parameters
    ----------
    code
        The name that warnings of this kind are stored under.
    wording
        The message, as a `str.format` template over a warning's fields. A field that is a list is joined with commas.
        A command or a flag that cures the problem goes in the last clause, which LaTeX tables leave out.
    per_layer
        Whether the warning concerns single layers. Reports then name those layers beside it.
    weight
        `serious` if the score may not mean what it seems to, `minor` if the warning hardly changes how to read it, and
        otherwise `usual`. Reports list the serious warnings first.
    about_baseline
        Whether it says that a score fails to beat a baseline. A finding has its own sentence for that.

    Examples
    --------
    >>> from probestore.analysis import CautionKind
    >>> few_sentences = CautionKind("few_sentences", "only {count} sentences were scored", weight="serious")
    >>> warning = few_sentences.of(count=12)
    >>> few_sentences.words(warning)
    'only 12 sentences were scored'
    """

    code: str
    wording: str
    per_layer: bool = False
    weight: Weight = "usual"
    about_baseline: bool = False

    def of(self, **fields: Any) -> ScoreWarning:
        """Make a warning of this kind.

        Parameters
        ----------
        **fields
            A value for each field of `wording`.
        """
        return ScoreWarning(self.code, {name: to_plain_python(value) for name, value in fields.items()})

    def words(self, caution: ScoreWarning) -> str:
        """Return a warning's message.

        Parameters
        ----------
        caution
            A warning of this kind, as `of` makes.
        """
        values = dict(caution.fields)
        for name, value in caution.fields.items():
            if isinstance(value, list):
                values[name] = join_names(value, _MAX_LISTED)
            elif name in ("metric", "baseline") and isinstance(value, str):  # They are stored as codes.
                values[name] = metric_in_words(value)
        return self.wording.format(**values)

    def says(self, text: str) -> bool:
        """Return whether a text holds a message of this kind: all the fixed parts of `wording`.

        Parameters
        ----------
        text
            One or more messages, such as a value of the results' `warning` column.
        """
        return all(fixed_part in text for fixed_part, *_ in Formatter().parse(self.wording))


UNKNOWN_TOKENS = CautionKind("unknown_tokens", "{share:.0%} of subwords are unknown tokens")
MOSTLY_UNKNOWN = CautionKind("mostly_unknown", "the text is mostly unknown tokens ({share:.0%})", weight="serious")
# A bare marker is a tokenizer's word-start mark, such as "▁", standing as a token by itself.
BARE_MARKERS = CautionKind(
    "bare_markers",
    "{share:.0%} of words start with a bare marker, which `first` pooling takes for the word",
    weight="minor",
)
EMPTY_WORDS = CautionKind("empty_words", "{share:.0%} of words yield no token")
SHARED_SUBWORDS = CautionKind(
    "shared_subwords", "{share:.0%} of words have no subword of their own, and take that of a neighbour"
)
MERGED_WORDS = CautionKind(
    "merged_words", "the tokenizer makes distinct words equal ({share:.0%} of words), as by stripping tones or marks"
)
# Some models, such as translation models, take a tag that names the language as part of their input.
NO_LANGUAGE_TAG = CautionKind("no_language_tag", "the model has no tag for this language, and is given {tag}")
TOLD_THE_LANGUAGE = CautionKind(
    "told_the_language", "a tag in its input tells this model each text's language", weight="serious"
)
# Extraction is the step that runs a model and stores its hidden states.
EARLIER_EXTRACTION = CautionKind(
    "earlier_extraction",
    "the vectors are from an earlier version of extraction, and may be wrong until `probestore extract` is repeated",
    weight="serious",
)
# A row here is the vector of one item: a word or a sentence.
HUGE_ROWS = CautionKind(
    "huge_rows",
    "the model puts a few items far from the rest, and they hold most of this layer's variance",
    per_layer=True,
)
ONE_DIRECTION = CautionKind(
    "one_direction",
    "the model puts most of this layer's variance in one direction, which then decides distances",
    per_layer=True,
)
OVER_LIMIT = CautionKind("over_limit", "{share:.0%} of texts are over the model's length limit")
TRAIN_OVERLAP = CautionKind("train_overlap", "{share:.0%} of the texts scored also occur in train")
LABEL_SHIFT = CautionKind("label_shift", "the labels' distribution differs from train's by {share:.0%}")
NOT_NFC = CautionKind("not_nfc", "{share:.0%} of the text is not in Unicode NFC", weight="minor")
ILL_FORMED = CautionKind("ill_formed", "{share:.0%} of entities have ill-formed tags", weight="minor")
# Where a corpus has documents, the bootstrap for intervals resamples whole documents, if there are enough.
FEW_DOCUMENTS = CautionKind(
    "few_documents",
    "the {documents} documents are too few or too uneven to resample, so intervals hold for these documents alone",
)
FEW_SHARED_TEXTS = CautionKind(
    "few_shared_texts",
    "the items share too few texts ({texts}) to resample those, so intervals hold for these texts alone",
)
DOCUMENTS_CUT = CautionKind(
    "documents_cut", "its documents are too few or too uneven to stay whole in folds, so scores may be too high"
)
TUNED_ON_FOLDS = CautionKind(
    "tuned_on_folds",
    "the model was fine-tuned, and if that was on this train split, folds score sentences that it learnt",
    weight="serious",
)
# In cross-validation, one fold's dev sentences are another's test sentences, so no layer may be chosen for all folds.
CHOSEN_ACROSS_FOLDS = CautionKind(
    "chosen_across_folds", "one layer was chosen for all folds, on dev sentences that others score, which flatters it"
)
SAME_VECTORS = CautionKind("same_vectors", "all vectors at this layer are the same", per_layer=True, weight="serious")
# An analysis's "method" is its way of computing scores. `stored` and `current` are versions of the analysis: the one
# that made the result, and the one that is declared now.
OTHER_METHOD = CautionKind(
    "other_method",
    "from {age} method (version {stored}, not {current}), until `probestore {command}` is run with its settings",
    weight="serious",
)
MIXED_METHODS = CautionKind(
    "mixed_methods", "the best layer was chosen among some from an earlier method, until `probestore {command}` is run"
)
# The store has hidden states from several sets of weights under one name, and no record of which set is current.
MIXED_WEIGHTS = CautionKind(
    "mixed_weights",
    "this model's name stands for several sets of weights, until it is extracted again with one",
    weight="serious",
)
# For a result that quotes others, as fine-tuning quotes the probes' scores, once those are no longer current. Such
# results are "set aside": the store, the folder of results, hides them until `probestore prune` deletes them.
SOURCE_SET_ASIDE = CautionKind(
    "source_set_aside", "it quotes results that are set aside, until `probestore analyse` is run"
)
# `settings` lists those that differ, such as "seeds=1".
MIXED_SETTINGS = CautionKind("mixed_settings", "made with {settings}, unlike other results of this analysis")
OTHER_TRAIN = CautionKind(
    "other_train",
    "its training text ({sentences} sentences) differs from that of other results in this language",
    weight="serious",
)
OTHER_TEST = CautionKind(
    "other_test", "its dev or test differs from that of other results in this language", weight="serious"
)
# `width` is the number of dimensions of a hidden state. An eraser removes a label's information from hidden states.
FEW_SUBWORDS = CautionKind(
    "few_subwords",
    "train has {subwords:,} labelled subwords for a width of {width:,}, so the erasers fit its accidents, and may "
    "leave the label in other text or do harm of their own",
    weight="serious",
)
GROWS_WITH_TRAIN = CautionKind(
    "grows_with_train", "{metric} grows with the size of train ({items:,} items here), so it ranks no unequal sizes"
)
ONE_SEED = CautionKind(
    "one_seed", "with one seed, seeds are not covered by the interval or the p-value", weight="minor"
)
DECODER_FIRST = CautionKind(
    "decoder_first", "a decoder's first subword has not seen the rest of the {unit}", weight="serious"
)
NO_DEV = CautionKind("no_dev", "there is no dev split to choose a layer by, so the last analysed is shown ({layer})")
NOT_LAST = CautionKind("not_last", "layer {layer} is the last analysed, but the model's last is {depth}")
NUMBERS_AS_CLASSES = CautionKind(
    "numbers_as_classes",
    "the labels are numbers, read as {classes} classes with no order: a near miss counts as wrong "
    "(--task-metric r2 makes it a regression)",
)

# The kinds that any analysis may give without declaring them.
COMMON = (
    UNKNOWN_TOKENS, MOSTLY_UNKNOWN, BARE_MARKERS, EMPTY_WORDS, OVER_LIMIT, TRAIN_OVERLAP, LABEL_SHIFT, NOT_NFC,
    ILL_FORMED, SAME_VECTORS, OTHER_METHOD, MIXED_METHODS, MIXED_SETTINGS, OTHER_TRAIN, GROWS_WITH_TRAIN, ONE_SEED,
    DECODER_FIRST, NO_DEV, NOT_LAST, NUMBERS_AS_CLASSES, FEW_DOCUMENTS, FEW_SHARED_TEXTS, MIXED_WEIGHTS,
    SOURCE_SET_ASIDE, SHARED_SUBWORDS, MERGED_WORDS, NO_LANGUAGE_TAG, TOLD_THE_LANGUAGE, DOCUMENTS_CUT,
    CHOSEN_ACROSS_FOLDS, TUNED_ON_FOLDS, OTHER_TEST, FEW_SUBWORDS, EARLIER_EXTRACTION, HUGE_ROWS, ONE_DIRECTION,
)  # fmt: skip
# Codes that are dropped when stored warnings are read. Only results from an earlier version of their analysis have
# these codes, and such results get the warning `OTHER_METHOD` instead.
_RETIRED_CODES = {
    "empty_baseline", "extreme_labels", "like_a_control", "part_of_a_text", "part_of_a_word", "rounded",
    "shared_documents",
}  # fmt: skip


def format_warnings(warnings: Iterable[ScoreWarning], kinds: Iterable[CautionKind] = ()) -> str:
    """Return the warnings' distinct messages as one text. `kinds` are an analysis's own, besides the common ones."""
    kinds_by_code = {kind.code: kind for kind in (*COMMON, *kinds)}
    messages = []
    for warning in warnings:
        try:
            message = kinds_by_code[warning.code].words(warning)
        except (LookupError, ValueError):
            # Another version of probestore stored this warning. It must not be lost, so show its code and fields.
            values = [f"{name}={value}" for name, value in warning.fields.items()]
            message = " ".join([warning.code, *values])
        if warning.about:
            message = f"{warning.about}: {message}"
        messages.append(message)
    return SEPARATOR.join(dict.fromkeys(messages))


def merge_pair_warnings(ours: list[ScoreWarning], theirs: list[ScoreWarning], other_side: str) -> list[ScoreWarning]:
    """Merge the warnings of two models or languages that are compared.

    A warning that only the second has, in `theirs`, is marked as being about `other_side`, which is the second's name.
    """
    only_theirs = [replace(warning, about=other_side) for warning in theirs if warning not in ours]
    return [*ours, *only_theirs]


def encode(warnings: Iterable[ScoreWarning]) -> str:
    """Return warnings as JSON for the `warning` column of a stored table, or "" if there are none."""
    records = [asdict(warning) for warning in warnings]
    return json.dumps(records) if records else ""


def decode(stored: str) -> list[ScoreWarning]:
    """Read the warnings from a value of a stored table's `warning` column."""
    if stored.startswith(_JSON_START):
        return [ScoreWarning(**record) for record in json.loads(stored) if record["code"] not in _RETIRED_CODES]
    # The first release stored messages rather than codes. Each message then serves as its own code.
    return [ScoreWarning(message) for message in stored.split(SEPARATOR) if message]


def format_stored_warnings(stored: str, kinds: Iterable[CautionKind]) -> str:
    """Turn a value of a stored table's `warning` column into the text that users read."""
    return format_warnings(decode(stored), kinds)
