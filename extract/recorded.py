"""The study that a store keeps for one model on one corpus, so that it can name the command that made its vectors."""

from pathlib import Path
from typing import Any

from probestore.store import settings
from probestore.store.provenance import IN_MEMORY
from probestore.studies.models import Model, facts_of
from probestore.studies.schema import CorpusSettings
from probestore.studies.study import Study

# Not `trust_remote_code`, which only the person who runs the command can grant.
_OF_THE_STUDY = ("trained_on", "precision", "poolings", "twin")


def recorded_study(study: Study, model: Model, corpus: CorpusSettings, root: Path) -> dict[str, Any]:
    source = IN_MEMORY if model.loaded else settings.portable_source(root, model.source)
    record = corpus.model_dump(exclude={"tasks", "data"}, exclude_defaults=True) | {
        "data": recorded_data(corpus, root),
        "corpus": corpus.name,
        "tasks": _task_names(study, corpus),
        "models": [source if source == model.name else f"{model.name}={source}"],
    }
    record |= {name: value for name in _OF_THE_STUDY if (value := getattr(study, name)) not in (None, [], "auto")}
    if study.stored_layers:
        record["layers"] = study.stored_layers
    facts = facts_of(model.series, study.model_facts) | facts_of(model.name, study.model_facts)
    facts.pop("path", None)
    if "base" in facts and Path(model.base).is_absolute():
        facts["base"] = settings.portable(root, model.base)
    if facts:
        record["model"] = {model.name: facts}
    if study.task_metric and record["tasks"]:
        record["task_metric"] = study.task_metric
    if study.own_tasks:
        record["task"] = study.own_tasks
    return record


def recorded_data(corpus: CorpusSettings, root: Path) -> str:
    return settings.portable(root, corpus.source) if corpus.is_on_disk else corpus.source


def _task_names(study: Study, corpus: CorpusSettings) -> list[str]:
    """Built-in and own tasks that need the same vectors as the study's analyses, which may not be installed."""
    needs = [analysis.needs for analysis in study.analyses(corpus)]
    names = [need.task or "language" for need in needs if need.task or need.unit == "sentence"]
    return [] if any(need.unit == "word" for need in needs) else list(dict.fromkeys(names))
