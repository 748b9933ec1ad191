"""The built-in corpora and other published files: where they are, and whom to credit."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from probestore.common.errors import UnknownNameError, listing
from probestore.core.resources.languages import GROUPS

SAMPLE_FOLDER = Path(__file__).with_name("sample")
PROMPTS = Path(__file__).with_name("prompts.tsv")
BUILT_IN_PROMPTS = "built-in prompts"  # Their name in the store.

_GITHUB = "https://raw.githubusercontent.com"
# By the folder that their files are kept in. Addresses are pinned to a commit or a release.
SOURCES = {
    "masakhane-pos": f"{_GITHUB}/masakhane-io/masakhane-pos/a42273eb27d37f3dedfc3914bfccb88199e10454",
    "masakhane-ner": f"{_GITHUB}/masakhane-io/masakhane-ner/ba5843cd08aa491d5f96a5e809e71eb9ec461391",
    "masakhane-news": f"{_GITHUB}/masakhane-io/masakhane-news/819be052e79e0a600e0ed4a7356594681cb5c4f3",
    "sib-200": f"{_GITHUB}/dadelani/sib-200/593cea88519930f776c1a4a1980b6a35b39dca57",
    "glottolog-cldf": f"{_GITHUB}/glottolog/glottolog-cldf/b6d3ea20a1a305a94b1e8a1198943f26b7bd2756",
    "world-atlas": "https://cdn.jsdelivr.net/npm/world-atlas@2.0.2",
}
GLOTTOLOG = "glottolog-cldf/cldf/languages.csv"
COUNTRY_SHAPES = "world-atlas/countries-50m.json"
COVERAGE_CREDIT = "Glottolog 5.1 (Hammarström et al.; CC BY 4.0) and Natural Earth (public domain)"


@dataclass(frozen=True)
class Corpus:
    """A built-in corpus: files at `pattern`, or else the data set `hub`."""

    credit: str
    defaults: tuple[str, ...] = ()  # The languages that are read when none is named.
    pattern: str = ""
    hub: str = ""
    unlisted: tuple[str, ...] = ()  # Languages that are published but have no checksum here.

    @property
    def languages(self) -> list[str]:
        folder = self.pattern.partition("{")[0]
        listed = {path.split("/")[-2] for path in checksums() if path.startswith(folder)}
        return sorted(listed | set(self.unlisted))


_PROBING_PAPER = ("swa", "ibo", "hau", "lug", "xho", "pcm")
_GROUPED = tuple(dict.fromkeys(["eng_Latn", *(code for group in GROUPS.values() for code in group)]))
CORPORA = {
    "sample": Corpus("probestore's bundled sample: model-written and model-labelled, for trying the tool only"),
    "masakhapos": Corpus(
        "MasakhaPOS (Dione et al. 2023; CC BY-NC 4.0)", _PROBING_PAPER, "masakhane-pos/data/{language}/{split}.txt"
    ),
    "masakhaner2": Corpus(
        "MasakhaNER 2.0 (Adelani et al. 2022; CC BY-NC 4.0)",
        _PROBING_PAPER,
        "masakhane-ner/MasakhaNER2.0/data/{language}/{split}.txt",
        unlisted=("bam", "bbj", "ewe", "fon", "luo", "mos", "nya", "tsn", "twi", "wol"),
    ),
    "masakhanews": Corpus(
        "MasakhaNEWS (Adelani et al. 2023; AFL-3.0 by its hub card)",
        _PROBING_PAPER,
        "masakhane-news/data/{language}/{split}.tsv",
        unlisted=("amh", "eng", "fra", "lin", "orm", "run", "sna", "som", "tir", "yor"),
    ),
    "sib200": Corpus(
        "SIB-200 (Adelani et al. 2023; NLLB Team 2022; CC BY-SA 4.0)",
        _GROUPED,
        "sib-200/data/annotated/{language}/{split}.tsv",
    ),
    "flores": Corpus(
        "FLORES+ (NLLB Team 2022; CC BY-SA 4.0)",
        tuple(code.replace("zho", "cmn") for code in _GROUPED),
        hub="openlanguagedata/flores_plus",
    ),
    "wikiann": Corpus(
        "WikiANN (Pan et al. 2017; Rahimi et al. 2019; no licence stated)",
        ("fr", "es", "ca", "it"),
        hub="unimelb-nlp/wikiann",
    ),
}


@dataclass(frozen=True)
class Treebank:
    """One of Universal Dependencies, at a commit."""

    name: str
    language: str
    prefix: str  # Of its files' names.
    splits: tuple[str, ...]
    commit: str
    authors: str

    @property
    def folder(self) -> str:
        return f"{UD}/UD_{self.name}"

    def file(self, split: str) -> str:
        return f"{self.folder}/{self.prefix}-ud-{split}.conllu"


UD = "ud"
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
SOURCES |= {own.folder: f"{_GITHUB}/UniversalDependencies/UD_{own.name}/{own.commit}" for own in TREEBANKS}


def treebanks_in(data: str) -> list[Treebank]:
    """Those that `ud:Wolof-WTB,Bambara-CRB` names; none for any other kind of data."""
    prefix, colon, names = data.partition(":")
    if prefix.strip().lower() != UD or not colon:
        return []
    known = {spelling.lower(): own for own in TREEBANKS for spelling in (own.name, own.name.partition("-")[0])}
    found = []
    for name in map(str.strip, names.split(",")):
        if not (treebank := known.get(name.lower().removeprefix(f"{UD}:").removeprefix("ud_"))):
            raise UnknownNameError(
                f"The treebank '{name}' is not built in. Choose from {listing(own.name for own in TREEBANKS)}, or "
                "download it and give --data its folder."
            )
        found.append(treebank)
    return list(dict.fromkeys(found))


def credit_of(data: str, language: str) -> str:
    """It is "" for a user's own."""
    for treebank in (own for own in treebanks_in(data) if own.language == language):
        return f"UD {treebank.name} ({treebank.authors}; CC BY-SA 4.0)"
    return CORPORA[data].credit if data in CORPORA else ""


def address_of(file: str) -> str:
    return next(base + file.removeprefix(folder) for folder, base in SOURCES.items() if file.startswith(f"{folder}/"))


@cache
def checksums() -> dict[str, str]:
    lines = Path(__file__).with_name("checksums.tsv").read_text("utf-8").splitlines()[1:]
    return dict(line.split("\t") for line in lines)
