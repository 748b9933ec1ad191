"""The catalogue of built-in corpora and other published files: their addresses, checksums and credits.

The data folder is the cache that downloads are kept in. A published file is named by its path there, such as
`masakhane-pos/data/hau/train.txt`. The start of that path is a key of `SOURCES`, which gives its URL.
`extract/corpora/downloads.py` does the downloading.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

from probestore.common.errors import UnknownNameError, join_names
from probestore.core.resources.language_codes import LANGUAGE_GROUPS

SAMPLE_FOLDER = Path(__file__).with_name("sample")
PROMPTS_FILE = Path(__file__).with_name("prompts.tsv")
BUILT_IN_PROMPTS = "built-in prompts"  # The corpus name under which answers to PROMPTS_FILE are stored.

_GITHUB = "https://raw.githubusercontent.com"
# The base address of each folder in the data folder. Each is pinned to a commit or a release.
SOURCES = {
    "masakhane-pos": f"{_GITHUB}/masakhane-io/masakhane-pos/a42273eb27d37f3dedfc3914bfccb88199e10454",
    "masakhane-ner": f"{_GITHUB}/masakhane-io/masakhane-ner/ba5843cd08aa491d5f96a5e809e71eb9ec461391",
    "masakhane-news": f"{_GITHUB}/masakhane-io/masakhane-news/819be052e79e0a600e0ed4a7356594681cb5c4f3",
    "sib-200": f"{_GITHUB}/dadelani/sib-200/593cea88519930f776c1a4a1980b6a35b39dca57",
    "ntrex": f"{_GITHUB}/MicrosoftTranslator/NTREX/8561f6a622db9edad1217683e5c83daefd8bb2bf",
    "glottolog-cldf": f"{_GITHUB}/glottolog/glottolog-cldf/b6d3ea20a1a305a94b1e8a1198943f26b7bd2756",
    "world-atlas": "https://cdn.jsdelivr.net/npm/world-atlas@2.0.2",
}
# The two files behind the map of the languages that models cover: where each is spoken, and the countries' outlines.
GLOTTOLOG = "glottolog-cldf/cldf/languages.csv"
COUNTRY_SHAPES = "world-atlas/countries-50m.json"
COVERAGE_CREDIT = "Glottolog 5.1 (Hammarström et al.; CC BY 4.0) and Natural Earth (public domain)"


@dataclass(frozen=True)
class Corpus:
    """A corpus that `--data` accepts by name.

    Attributes
    ----------
    credit
        Its name, authors and licence, for reports.
    defaults
        The languages that are read when the user names none.
    pattern
        The path of its files in the data folder, with `{language}` and `{split}` to fill in.
    hub
        Its name on the Hugging Face Hub, if it is loaded from there instead of from files.
    unlisted
        Languages that are published, but have no entry in checksums.tsv.
    documents
        For a corpus of translations with one file of lines for each language, the file that names each line's document.
    """

    credit: str
    defaults: tuple[str, ...] = ()
    pattern: str = ""
    hub: str = ""
    unlisted: tuple[str, ...] = ()
    documents: str = ""

    @property
    def languages(self) -> list[str]:
        """All the languages of a corpus that has a `pattern`, sorted."""
        folder = self.pattern.partition("{")[0]
        # A path ends in `<language>/<split's file>`.
        listed = {path.split("/")[-2] for path in read_checksums() if path.startswith(folder)}
        return sorted(listed | set(self.unlisted))


def list_ntrex_files() -> dict[str, str]:
    """Return the path in the data folder of each of NTREX's files of text, by language."""
    files = {}
    for path in read_checksums():
        match = _NTREX_FILE.fullmatch(path)
        if match:
            files[match["language"] + (match["version"] or "")] = path
    return files


# The source is `src.eng`. Spanish has a second translation, `ref-2.spa`, which is called `spa-2` here.
_NTREX_FILE = re.compile(r"ntrex/NTREX-128/newstest2019-(?:src|ref)(?P<version>-2)?\.(?P<language>[\w-]+)\.txt")
_NTREX_AFRICAN_LANGUAGES = (
    "afr", "amh", "bem", "ewe", "fuc", "hau", "ibo", "kin", "mey", "mlg", "nde", "nso", "nya",
    "orm", "shi", "sna-Latn", "som", "ssw", "swa", "tir", "tsn", "ven", "wol", "xho", "yor", "zul",
)  # fmt: skip
# The languages of the paper whose probing study probestore reproduces.
_PROBING_PAPER_LANGUAGES = ("swa", "ibo", "hau", "lug", "xho", "pcm")
# English and, once each, the languages of LANGUAGE_GROUPS: the sets, such as `bantu`, that `--groups` can name.
_GROUP_LANGUAGES = tuple(dict.fromkeys(chain(["eng_Latn"], *LANGUAGE_GROUPS.values())))
CORPORA = {
    "sample": Corpus("probestore's bundled sample: model-written and model-labelled, for trying the tool only"),
    "masakhapos": Corpus(
        "MasakhaPOS (Dione et al. 2023; CC BY-NC 4.0)",
        _PROBING_PAPER_LANGUAGES,
        "masakhane-pos/data/{language}/{split}.txt",
    ),
    "masakhaner2": Corpus(
        "MasakhaNER 2.0 (Adelani et al. 2022; CC BY-NC 4.0)",
        _PROBING_PAPER_LANGUAGES,
        "masakhane-ner/MasakhaNER2.0/data/{language}/{split}.txt",
        unlisted=("bam", "bbj", "ewe", "fon", "luo", "mos", "nya", "tsn", "twi", "wol"),
    ),
    "masakhanews": Corpus(
        "MasakhaNEWS (Adelani et al. 2023; AFL-3.0 by its hub card)",
        _PROBING_PAPER_LANGUAGES,
        "masakhane-news/data/{language}/{split}.tsv",
        unlisted=("amh", "eng", "fra", "lin", "orm", "run", "sna", "som", "tir", "yor"),
    ),
    "sib200": Corpus(
        "SIB-200 (Adelani et al. 2023; NLLB Team 2022; CC BY-SA 4.0)",
        _GROUP_LANGUAGES,
        "sib-200/data/annotated/{language}/{split}.tsv",
    ),
    "flores": Corpus(
        "FLORES+ (NLLB Team 2022; CC BY-SA 4.0)",
        tuple(code.replace("zho", "cmn") for code in _GROUP_LANGUAGES),  # FLORES+ codes Chinese as Mandarin.
        hub="openlanguagedata/flores_plus",
    ),
    "ntrex": Corpus(
        "NTREX-128 (Federmann et al. 2022; CC BY-SA 4.0)",
        ("eng", *_NTREX_AFRICAN_LANGUAGES),
        documents="ntrex/DOCUMENT_IDS.tsv",
    ),
    "wikiann": Corpus(
        "WikiANN (Pan et al. 2017; Rahimi et al. 2019; no licence stated)",
        ("fr", "es", "ca", "it"),
        hub="unimelb-nlp/wikiann",
    ),
}


@dataclass(frozen=True)
class Treebank:
    """A built-in treebank of Universal Dependencies (UD), pinned to a commit of its repository."""

    name: str  # Its repository's name, without `UD_`.
    language: str  # An ISO 639-3 code.
    prefix: str  # The start of its files' names.
    splits: tuple[str, ...]  # The splits that it publishes.
    commit: str
    authors: str

    @property
    def folder(self) -> str:
        """Its folder in the data folder."""
        return f"{UD}/UD_{self.name}"

    def file(self, split: str) -> str:
        """Return the path of one split's file in the data folder."""
        return f"{self.folder}/{self.prefix}-ud-{split}.conllu"


UD = "ud"  # The prefix in `--data ud:Wolof-WTB`, and the treebanks' folder.
_ALL_SPLITS = ("train", "dev", "test")
TREEBANKS = (
    Treebank("Amharic-ATT", "amh", "am_att", ("test",), "2a7b52094758edd88ea67690ff86aed6a2f51481", "Ephrem et al."),
    Treebank(
        "Bambara-CRB", "bam", "bm_crb", ("test",), "e218582fa649514ce59c2273090437520eb9eabe", "Aplonova and Tyers"
    ),
    Treebank(
        "English-EWT", "eng", "en_ewt", _ALL_SPLITS, "15d613d8447b3478787d4c278730a1e48a945efb", "Silveira et al."
    ),
    Treebank(
        "Hausa-SouthernAutogramm",
        "hau",
        "ha_southernautogramm",
        ("test",),
        "4643de47344fc96c7ee5da76151e5fdfcc99294b",
        "Caron",
    ),
    Treebank("Wolof-WTB", "wol", "wo_wtb", _ALL_SPLITS, "575a3ab64619a91de9950f01afb7c9f2d8cd28c4", "Dione"),
    Treebank(
        "Zaar-Autogramm",
        "say",
        "say_autogramm",
        ("train", "test"),
        "e8f3a0ec28e96ae3b165dd18de267455e5dfae5c",
        "Kahane, Guillaume, Caron and Jiang",
    ),
)
SOURCES |= {
    treebank.folder: f"{_GITHUB}/UniversalDependencies/UD_{treebank.name}/{treebank.commit}" for treebank in TREEBANKS
}


def parse_treebank_names(data: str) -> list[Treebank]:
    """Return the treebanks that a `--data` value such as `ud:Wolof-WTB,Bambara-CRB` names.

    The list is empty if `data` does not start with `ud:`.
    """
    prefix, colon, names = data.partition(":")
    if prefix.strip().lower() != UD or not colon:
        return []
    treebanks = [_find_treebank(name.strip()) for name in names.split(",")]
    return list(dict.fromkeys(treebanks))


def _find_treebank(name: str) -> Treebank:
    """Return the treebank for a name such as `Wolof-WTB`, `UD_Wolof-WTB` or `wolof`. Raise if none is built in."""
    short_name = name.lower().removeprefix(f"{UD}:").removeprefix("ud_")
    for treebank in TREEBANKS:
        language_name = treebank.name.partition("-")[0]
        if short_name in (treebank.name.lower(), language_name.lower()):
            return treebank
    choices = join_names(treebank.name for treebank in TREEBANKS)
    raise UnknownNameError(
        f"The treebank '{name}' is not built in. Choose from {choices}, or download it and give --data its folder."
    )


def get_credit(data: str, language: str) -> str:
    """Return the authors and licence of one language of the corpus `data`, or "" if it is not built in."""
    for treebank in parse_treebank_names(data):
        if treebank.language == language:
            return f"UD {treebank.name} ({treebank.authors}; CC BY-SA 4.0)"
    if data in CORPORA:
        return CORPORA[data].credit
    return ""


def get_download_address(file: str) -> str:
    """Return the address to download a published file from, given its path in the data folder."""
    for folder, base_address in SOURCES.items():
        if file.startswith(f"{folder}/"):
            return base_address + file.removeprefix(folder)
    raise KeyError(file)


@cache
def read_checksums() -> dict[str, str]:
    """Return the SHA-256 checksum of each published file, by its path in the data folder."""
    _header, *lines = Path(__file__).with_name("checksums.tsv").read_text("utf-8").splitlines()
    return dict(line.split("\t") for line in lines)
