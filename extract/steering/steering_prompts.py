"""Choose the prompts of `steer`, for dev and for test: the opening words of a corpus's sentences, or a user's own."""

from collections.abc import Mapping, Sequence

from probestore.common.errors import ProbestoreError, join_names
from probestore.core.resources.language_codes import variety_code
from probestore.core.resources.names import SCORED_SPLITS, SPLIT_VALUES
from probestore.core.settings.study import Study
from probestore.extract.corpora.prompts import read_prompts
from probestore.extract.steering.parallel_text import choose_half, take_sample

Prompts = dict[str, list[str]]  # By split.
_OPENING_WORDS = 4
_MOST_OPENING_CHARACTERS = 40


def cut_prompts(sentences_by_split: Mapping[str, Sequence[str]]) -> Prompts:
    """Return the opening words of the sentences of dev and of test."""
    openings = {split: [_find_opening(text) for text in texts] for split, texts in sentences_by_split.items()}
    return _keep_distinct(openings, "The corpus")


def _find_opening(sentence: str) -> str:
    """Return a sentence's first words, within its first half. Text with no spaces is cut between characters."""
    words = sentence.split()
    text = " ".join(words)
    room = min(_MOST_OPENING_CHARACTERS, max(1, len(text) // 2))
    for count in range(_OPENING_WORDS, 0, -1):
        opening = " ".join(words[:count])
        if len(opening) <= room:
            return opening
    return words[0] if len(words) > 1 and len(words[0]) <= _MOST_OPENING_CHARACTERS else text[: max(1, room // 2)]


def read_own_prompts(file: str, study: Study, language: str, max_prompts: int | None) -> Prompts:
    """Return a table's prompts in one language. Its `split` column divides them, or else they are halved at random."""
    table = read_prompts(file, study.model_copy(update={"languages": []}), default_language=language)
    in_language = table[table["language"].map(variety_code) == variety_code(language)]
    if in_language.empty:
        raise ProbestoreError(f"{file} has no prompt in {language}, but in {join_names(table['language'])}.")
    table = in_language.assign(text=in_language["prompt"])

    if (table["split"] == "").all():
        splits = choose_half(table["text"]).map({False: "dev", True: "test"})
    else:
        splits = table["split"].str.strip().str.lower().map(SPLIT_VALUES)
        unknown = table["split"][~splits.isin(SCORED_SPLITS)]
        if len(unknown):
            raise ProbestoreError(f"{file}: a prompt has the split '{unknown.iloc[0]}'. Give each dev or test.")
    prompts = {split: take_sample(table[splits == split], max_prompts)["text"].tolist() for split in SCORED_SPLITS}
    return _keep_distinct(prompts, file)


def _keep_distinct(prompts: Prompts, origin: str) -> Prompts:
    """Drop repeats, which would get the same continuation. A prompt that is in both splits stays in test."""
    test = dict.fromkeys(prompts["test"])
    dev = [prompt for prompt in dict.fromkeys(prompts["dev"]) if prompt not in test]
    if not dev or not test:
        raise ProbestoreError(
            f"{origin} gives no prompt of its own to {'test' if dev else 'dev'}. Steering is chosen on dev and scored "
            "on test, so give more sentences, or more --prompts."
        )
    return {"dev": dev, "test": list(test)}
