"""The plain types that `Repository` takes and gives, with the constants and the few functions that go with them.

- Vectors: a `Group` holds one model's for one split, and `Items` names the table of its text and labels.
- Results: a `Result` names one by its `Slot`, inputs and settings. A `StoredResult` is one on disk, with its `Notes`.
- Models: `Weights` is one version of a model, and `Provenance` says what ran it.
- Names: `Versions` says what each stands for, an `Update` changes that, and a `Change` is what it sets aside.
"""

from probestore.store.activation import Update
from probestore.store.changes import Change
from probestore.store.items import (
    AS_WRITTEN,
    STRUCTURE,
    About,
    Items,
    document_column,
    documents_by_sentence,
    label_name,
    sentence_texts,
    text_hash,
    word_types,
)
from probestore.store.provenance import (
    BILSTM_NAME,
    IMPORTED,
    IN_MEMORY,
    Lineage,
    Machine,
    ModelInfo,
    Provenance,
    Training,
    Weights,
    is_baselines_name,
    is_hidden,
)
from probestore.store.results.notes import LossNotes, Notes, SampleNotes, TaggerNotes
from probestore.store.results.result import DIMENSIONS, OWN_SETTINGS, SAMPLED, SCORES, Part, Result, StoredResult
from probestore.store.results.slots import Slot
from probestore.store.study_records import StudyRecord
from probestore.store.vectors.groups import (
    EXTRACTION_VERSION,
    Group,
    GroupKey,
    ImportName,
    PassKey,
    Tokens,
    shared_layers,
)
from probestore.store.versions import ABSENT, Versions

__all__ = [
    "ABSENT",
    "AS_WRITTEN",
    "BILSTM_NAME",
    "DIMENSIONS",
    "EXTRACTION_VERSION",
    "IMPORTED",
    "IN_MEMORY",
    "OWN_SETTINGS",
    "SAMPLED",
    "SCORES",
    "STRUCTURE",
    "About",
    "Change",
    "Group",
    "GroupKey",
    "ImportName",
    "Items",
    "Lineage",
    "LossNotes",
    "Machine",
    "ModelInfo",
    "Notes",
    "Part",
    "PassKey",
    "Provenance",
    "Result",
    "SampleNotes",
    "Slot",
    "StoredResult",
    "StudyRecord",
    "TaggerNotes",
    "Tokens",
    "Training",
    "Update",
    "Versions",
    "Weights",
    "document_column",
    "documents_by_sentence",
    "is_baselines_name",
    "is_hidden",
    "label_name",
    "sentence_texts",
    "shared_layers",
    "text_hash",
    "word_types",
]
