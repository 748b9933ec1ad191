"""Reword warnings: merge the messages of one kind into a sentence, and take out a remedy.

A kind of warning has a *template*, such as "labels absent from train: {labels}". A *message* is that template with its
fields filled in.
"""

import re
from collections.abc import Iterable, Sequence
from string import Formatter

from probestore.reports.labels import join_with_conjunction

NUMBER = re.compile(r"\b(\d+(?:,\d{3})*(?:\.\d+)?%?)")
_MAX_ALTERNATIVES = 8  # Named for one field.
_UNLISTED = re.compile(r" and \d+ more$")  # How a long list ends.
_COMMAND_OR_FLAG = re.compile(r"`probestore\b|(?<![\w-])--[a-z]")
_CLAUSE_START = re.compile(r"[,;:.]? (?:until|unless) |[,;:.] | \(")


def merge_messages(template: str, messages: Iterable[str]) -> str:
    """Return one sentence that is true of all the messages of one kind.

    Numbers that differ become a range, such as "3% to 12%", and other fields list their values, as in "Zulu or Hausa".
    """
    distinct = list(dict.fromkeys(messages))
    if _differ_only_in_numbers(distinct):
        return _merge_numbers(distinct)

    pieces = list(Formatter().parse(template))
    pattern = ""
    for fixed_text, field, _, _ in pieces:
        pattern += re.escape(fixed_text) + ("" if field is None else "(.*?)")
    # A message may start with the model or the language that it is about.
    matches = [re.fullmatch(f"(?:.*: )??{pattern}", message, re.DOTALL) for message in distinct]
    fields_by_message = [match.groups() for match in matches if match]
    if len(fields_by_message) < len(distinct):
        return "; or ".join(distinct)

    values_by_field = zip(*fields_by_message, strict=True)
    sentence = ""
    for fixed_text, field, _, _ in pieces:
        sentence += fixed_text
        if field is not None:
            sentence += _merge_field(next(values_by_field))
    return sentence


def _differ_only_in_numbers(texts: Sequence[str]) -> bool:
    # Each split text has words at its even positions, and numbers at its odd ones.
    return len({tuple(NUMBER.split(text)[::2]) for text in texts}) == 1


def _merge_numbers(texts: Sequence[str]) -> str:
    """Merge texts that differ only in numbers, by giving the range of each."""
    merged = ""
    for pieces in zip(*map(NUMBER.split, texts), strict=True):
        if len(set(pieces)) == 1:
            merged += pieces[0]
        else:
            numbers = sorted(pieces, key=lambda text: float(text.replace(",", "").removesuffix("%")))
            merged += f"{numbers[0]} to {numbers[-1]}"
    return merged


def _merge_field(values: Sequence[str]) -> str:
    """Merge the values that one field has in several messages. Each value may itself be a list."""
    if _differ_only_in_numbers(values):
        return _merge_numbers(values)
    items = []
    for value in values:
        items += _UNLISTED.sub("", value).split(", ")
    alternatives = list(dict.fromkeys(items))
    if len(alternatives) > _MAX_ALTERNATIVES or any(_UNLISTED.search(value) for value in values):
        alternatives = [*alternatives[:_MAX_ALTERNATIVES], "others"]
    return join_with_conjunction(alternatives, "or")


def without_remedy(template: str, message: str) -> str:
    """Return a message without the closing clause that names a command or a flag. A paper's reader cannot use those.

    The clause is looked for in the template, so that a user's label such as `--x` is never taken for a flag.
    """
    command = _COMMAND_OR_FLAG.search(template)
    if not command:
        return message
    clause_starts = list(_CLAUSE_START.finditer(template, 0, command.start()))
    if not clause_starts:  # The whole message is advice.
        return "see the warning beside this score in the report"
    opening = template[clause_starts[-1].start() : command.end()]
    fact, found, _ = message.rpartition(opening.partition("{")[0])
    return fact if found else message
