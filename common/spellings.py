"""Turn the different ways in which a user may write an argument or a name into one form.

A keyword may be singular or plural, a value may be one item or a list, layers and sizes may be text such as
`0,4,8-12`, and the name of a column or a metric may differ in letter case, spaces or hyphens.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set, ValuesView
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from probestore.common.errors import ProbestoreError

P = ParamSpec("P")
R = TypeVar("R")

MAX_LAYER = 1000  # The highest layer number that is accepted.
ALL = "all"  # What a user writes for every layer, or for the whole training set.

_LAYER_OR_RANGE = re.compile(r"\s*(?P<first>\d+)\s*(?:-\s*(?P<last>\d+)\s*)?")
_POSITIVE_NUMBER = re.compile(r"[1-9]\d{0,11}")
# One slash is enough, because `Path` turns a URL's two slashes into one.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
# As scp and rsync write it: `me@laptop:x` or `laptop:x`. One letter before the colon is a Windows drive.
_REMOTE_PATH = re.compile(r"(?:[^/\\:]+@)?\[[^/\\]+\]:|[^/\\:]{2,}:")
_SPELLINGS_IN_METRICS = {
    "ami": "AMI",
    "bilstm": "BiLSTM",
    "cka": "CKA",
    "codelength": "code length",
    "f1": "F1",
    "mexa": "MEXA",
    "ngram": "n-gram",
    "r2": "R²",
    "spearman": "Spearman",
    "uuas": "UUAS",
}
_DICT_VALUES: type[ValuesView[Any]] = type({}.values())


def singular(name: str) -> str:
    """Return the singular of a keyword's name, such as `model` for `models`."""
    if name in ("corpus", "corpora"):
        return "corpus"
    return name.removesuffix("s")


def plural(name: str) -> str:
    """Return the plural of a keyword's singular name."""
    if name == "corpus":
        return "corpora"
    return f"{name}s"


def to_plain_python(value: Any) -> Any:
    """Convert NumPy's and pandas's values to built-in ones, and a tuple, range, set or iterator to a list."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple | range | Set | Iterator) or type(value) is _DICT_VALUES:
        return [to_plain_python(item) for item in value]
    return value


def as_list(value: Any) -> list[Any]:
    """Return one value or many as a list. None gives an empty list."""
    value = to_plain_python(value)
    if value is None:
        return []
    if isinstance(value, list):
        return value
    return [value]


def split_at_commas(value: Any, is_one_name: Callable[[str], bool] = lambda text: False) -> list[Any]:
    """Return one value or many as a list, with text such as `eng,swa` split into its names.

    `is_one_name` is asked about each stretch of text that holds a comma, and the longest that it accepts stays whole.
    Items that are not text are passed on as they are.
    """
    items = []
    for entry in as_list(value):
        if isinstance(entry, str) and "," in entry:
            # Commas alone are kept, since an empty list would often stand for everything.
            items += _split_text(entry, is_one_name) or [entry]
        else:
            items.append(entry)
    return items


def _split_text(text: str, is_one_name: Callable[[str], bool]) -> list[str]:
    """Split one text for `split_at_commas`, and leave out the blank names."""
    names = []
    pieces = text.split(",")
    while pieces:
        count = len(pieces)
        while count > 1 and not is_one_name(",".join(pieces[:count]).strip()):
            count -= 1
        names.append(",".join(pieces[:count]).strip())
        pieces = pieces[count:]
    return [name for name in names if name]


def parse_layers(value: Any) -> list[Any] | None:
    """Return the layers that `value` names, or None for all layers.

    `value` is a number, text such as `0,4,8-12`, `all` or `none`, or a list of these. None also means all layers.
    Items that are not text are passed on unchecked.
    """
    if value is None:
        return None
    layers: list[Any] = []
    for item in as_list(value):
        if not isinstance(item, str):
            layers.append(item)
            continue
        keyword = item.strip().lower()
        if keyword == ALL:
            return None
        if keyword != "none":
            layers += _parse_layer_ranges(item)
    return layers


def _parse_layer_ranges(text: str) -> list[int]:
    """Return the sorted, distinct layers in text such as `0,4,8-12`. A range includes both ends."""
    problem = f"'{text}' is not a list of layers; write it like 0,4,8-12."
    layers: set[int] = set()
    for part in text.split(","):
        match = _LAYER_OR_RANGE.fullmatch(part)
        if not match:
            raise ProbestoreError(problem)
        first = int(match["first"])
        last = int(match["last"] or match["first"])
        if not first <= last <= MAX_LAYER:
            raise ProbestoreError(problem)
        layers.update(range(first, last + 1))
    return sorted(layers)


def parse_sizes(value: Any) -> list[int | str]:
    """Return the training-set sizes, in sentences, that `value` names: in rising order, with any `all` last.

    `value` is a number, text such as `25,100,all`, or a list of these.
    """
    parts: list[str] = []
    for item in as_list(value):
        parts += [part.strip().lower() for part in str(item).split(",")]

    numbers: set[int] = set()
    for part in parts:
        if _POSITIVE_NUMBER.fullmatch(part):
            numbers.add(int(part))
        elif part != ALL:
            raise ProbestoreError(f"'{part}' is not a number of sentences; write them like 25,100,1000,all.")

    sizes: list[int | str] = [*sorted(numbers)]
    if ALL in parts:
        sizes.append(ALL)
    return sizes


def match_keyword_names(keywords: Mapping[str, Any], accepted_names: Iterable[str]) -> dict[str, Any]:
    """Return `keywords`, with each key that is the singular or plural of an accepted name renamed to that name.

    Other keys stay as they are. Raise if both forms of one name have a value other than None.
    """
    accepted_names = set(accepted_names)
    renamed: dict[str, Any] = {}
    for keyword, value in keywords.items():
        name = _find_accepted_form(keyword, accepted_names)
        if renamed.get(name) is None:
            renamed[name] = value
        elif value is not None:
            raise ProbestoreError(f"Give {singular(name)} or {plural(singular(name))}, not both.")
    return renamed


def _find_accepted_form(keyword: str, accepted_names: Collection[str]) -> str:
    """Return `keyword`, its singular or its plural, whichever is accepted. If none is, return `keyword`."""
    for form in (keyword, singular(keyword), plural(keyword)):
        if form in accepted_names:
            return form
    return keyword


def singular_or_plural(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function so that it accepts `models=` for its `model=`, and the other way round."""
    parameters = signature(function).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD]

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        return function(*arguments, **match_keyword_names(keywords, names))

    return call


def as_address(location: str | Path) -> str:
    """Return an address such as `s3://bucket/study` in its usual form, or "" if this names a folder."""
    text = str(location)
    if not _URL.match(text) or Path(text).exists():
        return ""
    scheme, _, rest = text.partition(":/")
    if not rest.startswith("/"):  # It has been through `Path`, which keeps only one slash.
        rest = ("//" if scheme.lower() == "file" else "/") + rest
    return f"{scheme.lower()}:/{rest.rstrip('/')}"


def require_local_folder(location: str | Path) -> Path:
    """Return the path of a folder on this machine, which need not exist yet.

    Raise for a URL or a `host:path`, which would otherwise be taken for the name of a new local folder. Such
    a name is accepted if the local folder exists already.
    """
    text = str(location)
    path = Path(location)
    problem = f"{location} is an address, and this takes a path on this machine. Mount it, or copy it to a disk."
    if as_address(text):
        raise ProbestoreError(problem)
    if _REMOTE_PATH.match(text) and not Path(path.parts[0]).exists():
        raise ProbestoreError(f"{problem} For a new folder of that name here, give its absolute path.")
    if text.startswith(".") and _REMOTE_PATH.match(str(path)):
        # `Path` drops the ./ that shows `./run:1` to be local, and the result may be passed to this function again.
        return path.absolute()
    return path.expanduser()


def normalise_metric_name(text: str) -> str:
    """Return a metric's name as it is stored, such as `macro_f1` for `Macro-F1`."""
    return "_".join(str(text).replace("-", " ").split()).lower()


def metric_in_words(name: str) -> str:
    """Return a metric's stored name as it reads inside a sentence, such as `macro-F1` for `macro_f1`."""
    words = [_SPELLINGS_IN_METRICS.get(word, word) for word in name.split("_")]
    return re.sub(r"\b(macro|micro) F1", r"\1-F1", " ".join(words))


def header_key(name: str) -> str:
    """Return the form in which column names are compared, such as `sentence_id` for `Sentence ID`."""
    return "_".join(name.replace("-", " ").split()).casefold()


def find_column(columns: Iterable[str], *names: str) -> str | None:
    """Return the column that matches the first of `names` to have a match, or None.

    Letter case is ignored, and spaces, hyphens and underscores count as the same. The result is spelt as in `columns`.
    """
    columns_by_key = {header_key(column): column for column in columns}
    for name in names:
        key = header_key(name)
        if key in columns_by_key:
            return columns_by_key[key]
    return None
