"""The plain types that `Repository` takes and returns, with their constants and a few helper functions.

`Repository` is the class that reads and writes a store, the folder of vectors and results. This module defines nothing.
It gathers these names so that the other stages need not know where in `store/` each is defined. `__all__` lists them by
subject, and says what each is.
"""

from probestore.store.activation import Update
from probestore.store.changes import Change
from probestore.store.items import (
    AS_WRITTEN,
    CONTEXT_COLUMNS,
    NON_LABEL_COLUMNS,
    SECOND_TEXT,
    TEXT_AFTER,
    TEXT_BEFORE,
    Items,
    TableMetadata,
    documents_by_sentence,
    find_document_column,
    find_shared_texts,
    has_target_words,
    sentence_texts,
    stored_label_name,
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
    is_baseline_name,
    is_hidden,
)
from probestore.store.results.notes import BY_SHARED_TEXT, LossNotes, Notes, SampleNotes, SurprisalNotes, TaggerNotes
from probestore.store.results.result import (
    ANALYSIS_SETTINGS,
    DIMENSIONS,
    PROBE,
    SAMPLED,
    SCORES,
    Part,
    Result,
    StoredResult,
)
from probestore.store.results.slots import Slot
from probestore.store.study_records import StudyRecord
from probestore.store.vectors.groups import (
    EXTRACTION_VERSION,
    SINGLE_TEXT_UNITS,
    Group,
    GroupKey,
    ImportName,
    PassKey,
    Tokens,
    shared_layers,
)
from probestore.store.versions import ABSENT, Versions

__all__ = [  # noqa: RUF022 - grouped by subject, not sorted
    # Vectors.
    "Group",  # Describes the hidden states of one model on one split, for one unit and pooling.
    "GroupKey",  # What a group holds: model, corpus, language, split, unit and pooling.
    "PassKey",  # The same without the pooling: one pass of a model over a split.
    "ImportName",  # A `GroupKey` without the split. It names vectors that were made elsewhere and imported.
    "Tokens",  # How a group's text was tokenised, where that differs from the usual way.
    "EXTRACTION_VERSION",  # The version of the code that computes vectors.
    "SINGLE_TEXT_UNITS",  # The units of the groups that hold only one text of each pair.
    "shared_layers",  # Lists the layers that several groups all have.
    # Text and labels.
    "Items",  # Identifies the table of a split's words or sentences, with their labels.
    "TableMetadata",  # That table's metadata.
    "NON_LABEL_COLUMNS",  # The columns of that table that hold no labels.
    "AS_WRITTEN",  # The column that keeps the original spacing of words.
    "SECOND_TEXT",  # The column with the second text of a pair.
    "TEXT_BEFORE",  # The two columns with the rest of a target word's sentence.
    "TEXT_AFTER",
    "CONTEXT_COLUMNS",  # Those three.
    "has_target_words",
    "find_shared_texts",
    "find_document_column",
    "documents_by_sentence",
    "stored_label_name",
    "sentence_texts",
    "text_hash",
    "word_types",  # Gives each word's spelling in Unicode NFC.
    # Results of analyses. A result is a stored folder of tables.
    "Slot",  # What a result is about: model, language, layer and so on.
    "Result",  # Identifies a result by its slot, inputs and settings, whether or not it is computed yet.
    "StoredResult",  # A result that is on disk.
    "Part",  # One kind of an analysis's results, such as its scores.
    "SCORES",  # The name of the part for scores.
    "PROBE",  # The table that holds a fitted probe.
    "SAMPLED",  # The name of the part for scores from a sample of train.
    "ANALYSIS_SETTINGS",  # The key, in a result's settings, of its analysis's settings.
    "DIMENSIONS",  # The key, in a result's settings, of the names of the columns that tell results apart.
    "Notes",  # The small facts that a result records beside its tables.
    "BY_SHARED_TEXT",  # Starts `Notes.documents` if the intervals resample items that share a text.
    "TaggerNotes",  # The notes of fine-tuning.
    "SampleNotes",  # The notes of texts that a model generated.
    "LossNotes",  # The notes of a language model's losses when a concept is erased from one layer.
    "SurprisalNotes",  # The notes of the bits that a language model gave a text.
    "StudyRecord",  # The settings that one command was given, and which results it gave.
    # Models.
    "Weights",  # Identifies one version of a model.
    "Lineage",  # Its training run, step and base model.
    "ModelInfo",  # What is known about a model without loading it.
    "Training",  # What a model was trained on.
    "Machine",  # The device, precision and libraries that run a model.
    "Provenance",  # A model's `ModelInfo`, `Training` and `Machine`, as a group records them.
    "BILSTM_NAME",  # The model name of the untrained BiLSTM baseline.
    "IMPORTED",  # Stands for the revision and architecture of imported vectors.
    "IN_MEMORY",  # Stands for the path of a model or data that was given as a Python object.
    "is_baseline_name",
    "is_hidden",  # Tells whether a stored path has been replaced by a placeholder.
    # Versions. Work under a version that is not current is "set aside": kept on disk, but not shown.
    "Versions",  # The versions of each model, text and import, the current one first.
    "Update",  # What a command makes current.
    "Change",  # What an update sets aside, and why.
    "ABSENT",  # Stands for the text hash of a split that a corpus lacks.
]
