"""An analysis from start to end: choose the tasks, plan their cells, run what is missing."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from probestore.analysis import comparison, finetuned, language, mdl, parallel, probing, retrieval, transfer
from probestore.analysis.selection import Selection, by
from probestore.analysis.work import Work, pending, run_here
from probestore.errors import ProbestoreError, UnknownNameError
from probestore.messages import say
from probestore.store import root as store_root
from probestore.store.index import Index
from probestore.studies.languages import resolve_language
from probestore.studies.schema import Study
from probestore.studies.tasks import COMMANDS, Task

# A new analysis is a `plan` function here, and its name in studies/tasks.py.
_OF_SENTENCES: dict[str, Callable[[Selection], list[Work]]] = {"language": language.plan, "retrieval": retrieval.plan}
_OF_A_TASK: dict[str, Callable[[Selection, Task], list[Work]]] = {
    "transfer": transfer.plan,
    "mdl": mdl.plan,
    "pooling": comparison.plan_poolings,
}


def analyse(index: Index, study: Study) -> tuple[list[str], list[str]]:
    """Returns the tasks that were analysed, and what failed."""
    done, failures, work = [], [], []
    for corpus in study.chosen_corpora():
        selection = Selection(index, study, corpus)
        names = study.task_names(corpus) or _supported(selection)
        for name in (name for name in names if name not in COMMANDS):
            try:
                planned = _plan(selection, name)
            except ProbestoreError as error:
                selection.failures.append(str(error))
                continue
            work += planned
            done += [name] if planned else []
        failures += selection.failures
    failures += _run(index, study, work)
    # New probes may now stand beside a fine-tuned model.
    return list(dict.fromkeys(done)), failures + run_here(index.path, finetuned.plan(index))


def _plan(selection: Selection, name: str) -> list[Work]:
    if name in _OF_SENTENCES:
        return _OF_SENTENCES[name](selection)
    if name in _OF_A_TASK:
        return _OF_A_TASK[name](selection, selection.study.probing_task(selection.study.of or "pos"))
    return probing.plan(selection, selection.study.probing_task(name))


def _supported(selection: Selection) -> list[str]:
    """With no task named: the papers' analyses, and the study's own, wherever the store allows."""
    names, failure = [], None
    for task in selection.study.probing_tasks(["pos", "ner", "topic", *selection.study.task]):
        try:
            names += (
                [task.name]
                if any(g.split == "train" for g in selection.groups(task.name, selection.suits(task)))
                else []
            )
        except ProbestoreError as error:
            failure = error if selection.stored(selection.suits(task)) else failure
    with suppress(ProbestoreError):
        linked = selection.groups("language", lambda g: parallel.is_sentences(g) and "id" in selection.fingerprints(g))
        for languages in ({group.language for group in same} for same in by(linked, "corpus")):
            names += ["language"] if len(languages) > 1 else []
            with suppress(UnknownNameError):
                resolve_language(selection.study.pivot or "eng", list(languages))
                names += ["retrieval"] if len(languages) > 1 else []
    if not names:
        raise failure or ProbestoreError("The store holds nothing to analyse. Run `probestore extract` first.")
    return list(dict.fromkeys(names))


def _run(index: Index, study: Study, work: Sequence[Work]) -> list[str]:
    todo = pending(index.path, work)
    if not todo:
        if work:
            say("Every cell is in the store already.")
        return []
    from probestore.analysis import cluster

    store_root.create(index.path)
    if any(entry.cells[0].part == "umap" for entry in todo.values()):
        say("UMAP compiles for up to a minute before its first picture; --umap-layers limits or skips it.")
    return cluster.run(index.path, todo, study.workers, study.scheduler)
