"""The audit: figures (counts and rates) about how a tokenizer treats a corpus, and about the corpus itself.

Extraction, the step that runs a model over a corpus, measures and stores these figures. So this analysis computes
nothing, and only says how to show them.
`docs/methods.md` defines each one. `share=True` marks a proportion, which the report gives in per cent.
"""

from dataclasses import dataclass

from probestore.analysis.base import Analysis
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.declarations.declaration import Metric
from probestore.declarations.dimensions import CORPUS, LANGUAGE, MODEL, Dimension
from probestore.declarations.views import RecordedFigures


@dataclass(frozen=True)
class Audit(Analysis):
    """Figures recorded during extraction. Many subwords a word, unknown tokens or test items that occur in train
    change what a score means.
    """

    pivot: str = setting("pivot")

    name = "audit"
    title = "Audit"
    position = 100  # The report's sections are sorted by this.
    command = "audit"
    from_figures = True  # Its rows come from what extraction recorded, and not from stored results.
    needs = Needs()
    # The columns that tell its rows apart. `unit` is "word" or "sentence".
    dimensions = (CORPUS, MODEL, LANGUAGE, Dimension("unit", sorts=False))
    metrics = (
        Metric("fertility", "Subwords a word"),
        Metric("token_ratio"),
        Metric("split_rate", "Split words", share=True),
        Metric("unknown_rate", "Unknown tokens", share=True),
        Metric("bare_rate", "Bare first subwords", share=True),
        Metric("empty_rate", "Words with no token", share=True),
        Metric("shared_rate", "No subword of their own", share=True),
        Metric("merged_rate", "Words made equal", share=True),
        Metric("over_limit_rate", "Over the length limit", share=True),
        Metric("train_overlap", "Also in train", share=True),
        Metric("unseen_rate", "Unseen words", share=True),
        Metric("non_nfc_rate", "Not NFC", share=True),
        Metric("ill_formed_rate", "Ill-formed entities", share=True),
        Metric("shared_document_rate", "Sentences that share a document", share=True),
    )
    views = (RecordedFigures(),)
    finding = None  # It has no table among the findings at the top of the report.
    # Its warnings are only footnotes of its tables. The other analyses repeat those that bear on their scores.
    warnings_in = "tables"
