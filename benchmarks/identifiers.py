"""Each language identifier's accuracy on SIB-200's test sentences.

python benchmarks/identifiers.py
"""

from measuring import print_table

from probestore.analysis.methods.identification import load_identifier
from probestore.core.resources.language_codes import variety_code
from probestore.core.settings.study import Study
from probestore.extract.corpora.loading import load_corpora

LANGUAGES = ["eng", "spa", "fra", "ita", "amh", "tir", "hau", "ibo", "lug", "swh", "xho"]


def main() -> None:
    splits, _ = load_corpora(Study(data="sib200", tasks=["language"], splits=["test"], languages=LANGUAGES))
    rows = []
    for identifier in map(load_identifier, ("cld2", "geezswitch")):
        row = [identifier.name]
        for split in splits:
            wanted = variety_code(split.language)
            right = split.table["text"].map(identifier.identify) == wanted
            row.append(f"{100 * right.mean():.1f}" if wanted in identifier.languages else "–")
        rows.append(row)
    print_table(["Accuracy, %", *(split.language[:3] for split in splits)], rows)


if __name__ == "__main__":
    main()
