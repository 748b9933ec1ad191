"""Check a model's *template*, which is what each text is put in before the model reads it, and name a model after it.

A template is `chat`, for the model's own chat template, or a *prompt* such as "Text: {text}".
"""

from pathlib import Path

CHAT = "chat"
TEXT_FIELD = "{text}"
CHAT_SUFFIX = "+chat"
PROMPT_SUFFIX = "+template"


def check_template(template: str) -> str:
    """Return a template as it is stored, or "" for none. Raise ValueError unless it has one place for the text."""
    if template.strip().lower() == CHAT:
        return CHAT
    if template and template.count(TEXT_FIELD) != 1:
        raise ValueError(f"give {CHAT}, or a prompt that has {TEXT_FIELD} exactly once, such as 'Text: {TEXT_FIELD}'")
    if "{second_text}" in template:
        raise ValueError(f"{TEXT_FIELD} stands for both texts of a pair, so leave {{second_text}} out")
    return template


def split_suffix(name: str) -> tuple[str, str]:
    """Split a model's name into its own part and any `+chat` or `+template`."""
    for suffix in (CHAT_SUFFIX, PROMPT_SUFFIX):
        if name.lower().endswith(suffix):
            return name[: -len(suffix)], suffix
    return name, ""


def split_argument(argument: str, folder: Path = Path()) -> tuple[str, str]:
    """Split a `--model` as `split_suffix` does, unless it names a path that itself ends so, seen from `folder`."""
    path = folder / Path(argument.rpartition("=")[2].strip()).expanduser()
    return (argument, "") if path.is_dir() else split_suffix(argument)


def add_suffix(name: str, template: str) -> str:
    """Return the name under which `--template` stores a model."""
    if not template:
        return name
    own_name, _ = split_suffix(name)
    return own_name + (CHAT_SUFFIX if template == CHAT else PROMPT_SUFFIX)
