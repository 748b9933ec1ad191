"""Words for codes and column names, and which metrics stand for each task."""

import pandas as pd

from probestore.studies import languages, models

TASKS = {
    "pos": "Parts of speech",
    "ner": "Named entities",
    "topic": "Topics",
    "entity-type": "Entity types",
    "language": "Language identity",
    "retrieval": "Translation retrieval",
    "transfer": "Cross-lingual transfer",
    "mdl": "Description length",
    "pooling": "Poolings compared",
    "finetune": "Fine-tuning",
    "generation": "Generation",
    "coverage": "Language coverage",
    "audit": "Audit",
}
_WORDS = {
    "ami": "AMI",
    "bare_rate": "Bare first subwords",
    "bilstm_accuracy": "BiLSTM accuracy",
    "bilstm_gain": "Gain over BiLSTM",
    "category_same_language": "In the prompt's language",
    "centred_accuracy": "Accuracy, centred",
    "centred_f1": "F1, centred",
    "centred_mexa": "MEXA, centred",
    "chance_f1": "Chance F1",
    "codelength": "Code length (bits)",
    "context": "In its sentence",
    "coverage": "In training",
    "empty_rate": "Words with no token",
    "fertility": "Subwords a word",
    "gold": "True label",
    "high": "Interval's top",
    "identified": "Identified as",
    "ill_formed_rate": "Ill-formed entities",
    "is_translation": "Its translation",
    "label_f1": "F1",
    "language_f1": "F1",
    "lookup_accuracy": "Word's commonest label",
    "lookup_f1": "Word's commonest label",
    "low": "Interval's bottom",
    "majority_accuracy": "Majority class",
    "mexa": "MEXA",
    "model_kind": "Kind of model",
    "neighbour_language": "Neighbour's language",
    "ngram_f1": "Character n-gram F1",
    "non_nfc_rate": "Not NFC",
    "of": "Task",
    "other_language": "In another language",
    "over_limit_rate": "Over the length limit",
    "p": "p",
    "p_holm": "p (Holm)",
    "probe_accuracy": "Probe accuracy",
    "probe_f1": "Best probe's F1",
    "same_language": "In the prompt's language",
    "split_rate": "Split words",
    "stray_translation_rate": "Strays beside their translation",
    "train_overlap": "Also in train",
    "unknown_rate": "Unknown tokens",
    "unseen_rate": "Unseen words",
    "untrained_accuracy": "Untrained twin's accuracy",
    "untrained_f1": "Untrained twin's F1",
    "written_in": "Share",
}
_VALUES = {
    "coverage": {"base-only": "base only"},
    "model_kind": {"general": "General", "community": "Community-centred", "": "Other"},
    "corpus": {
        "sample": "Sample (model-written, model-labelled)",
        "masakhapos": "MasakhaPOS",
        "masakhaner2": "MasakhaNER 2.0",
        "masakhanews": "MasakhaNEWS",
        "sib200": "SIB-200",
        "flores": "FLORES+",
        "wikiann": "WikiANN",
    },
    "of": TASKS,
    "task": TASKS,
    "group": {name: name.replace("-d", " d").title().replace("Dialects", "dialects") for name in languages.GROUPS}
    | {"all": "All languages"},
}
_LANGUAGE_COLUMNS = ("language", "source", "pivot", "cluster", "neighbour_language", "identified")
_HEADLINES = {
    "language": ["f1", "ami", "probe_accuracy", "ngram_f1", "chance_f1"],
    "retrieval": ["accuracy", "mexa", "centred_accuracy", "centred_mexa"],
    "transfer": ["accuracy", "f1", "centred_accuracy", "centred_f1"],
    "mdl": ["compression", "codelength"],
    "finetune": ["f1", "accuracy", "probe_f1", "probe_accuracy"],
    "coverage": ["languages"],
    "generation": ["same_language", "other_language", "unidentified", "mixed", "repetitive"],
}
# Whichever probing task it is, its metrics tell what its baseline was.
_PROBING_HEADLINES = (
    ["selectivity", "accuracy", "control_accuracy", "gain"],
    ["accuracy", "bilstm_accuracy", "gain"],
    ["gain", "f1", "untrained_f1"],
)


def words(name: str) -> str:
    """A metric's or a column's name, for people."""
    return _WORDS.get(name) or name.replace("_", " ").capitalize().replace("f1", "F1")


def headline_metrics(results: pd.DataFrame) -> list[str]:
    """The metrics that a summary shows, the most telling first."""
    present, task = list(results["metric"].unique()), results["task"].iloc[0]
    if task == "audit":
        return present
    wanted = (
        _HEADLINES.get(task) or _PROBING_HEADLINES[0 if "selectivity" in present else 1 if "accuracy" in present else 2]
    )
    if task == "pooling":
        wanted = [name for metric in wanted[:2] for name in (metric, f"{metric}_difference")]
    return [metric for metric in wanted if metric in present]


def named(rows: pd.DataFrame) -> pd.DataFrame:
    """The same rows with names in place of codes. Codes stay wherever two would get one name."""
    renamed = {}
    for column in rows:
        if column in _LANGUAGE_COLUMNS:
            names = {code: languages.display_name(code) for code in rows[column].dropna().unique()}
        elif column in ("model", "other_model"):
            names = {code: models.display_name(code) for code in rows[column].unique()}
        elif column in _VALUES:
            names = {code: _VALUES[column].get(code, code) for code in rows[column].dropna().unique()}
        else:
            continue
        renamed[column] = rows[column].map(names | _told_apart(rows, column, names))
    return rows.assign(**renamed)


def _told_apart(rows: pd.DataFrame, column: str, names: dict[str, str]) -> dict[str, str]:
    """`swa` and `swh_Latn` of two corpora are both Swahili; `zho_Hans` and `zho_Hant` of one are not."""
    if len(set(names.values())) == len(names):
        return {}
    scope = ["corpus"] if "corpus" in rows and column != "corpus" else []
    distinct = rows[[*scope, column]].drop_duplicates().dropna()
    clashing = distinct.assign(**{column: distinct[column].map(names)}).duplicated(keep=False)
    return {code: f"{names[code]} ({code})" for code in distinct[column][clashing]}


def varying(rows: pd.DataFrame, columns: list[str]) -> list[str]:
    return [column for column in columns if column in rows and rows[column].nunique() > 1]
