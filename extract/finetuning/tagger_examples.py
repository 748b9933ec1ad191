"""Turn a table of labelled words into token-classification examples, and turn predictions back into words.

An example is a sentence, or a window of a sentence that is too long for the model. Each word's label stands on one of
its subwords: the first or, for a causal model, the last, since only that has seen the whole word.
`tagger.py` uses this.
"""

import numpy as np
import pandas as pd

from probestore.extract.jobs.blocks import make_block
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.store.records import AS_WRITTEN

IGNORED_LABEL = -100  # transformers leaves positions with this label out of the loss.
_NO_EXAMPLE = -1  # For a word that the tokenizer gave no token.

Example = dict[str, list[int]]  # `input_ids`, and `labels` with a label's number for each position.


class TaggerExamples:
    """The examples of one split, in `examples`, with the place of each word in them.

    Parameters
    ----------
    subwords
        The tokenizer, which aligns words with their subwords.
    words
        A row for each word, with the columns `sentence`, `text` and `gold`, which is its label or "".
    labels
        The labels that the tagger knows, in the order of their numbers.
    is_causal
        Whether each token of the model sees only those before it.
    """

    def __init__(self, subwords: Subwords, words: pd.DataFrame, labels: list[str], is_causal: bool) -> None:
        self._words = words
        self._labels = labels
        # `windows.ids` has each distinct input's token ids. For each word, `windows.window` says which input it is in
        # (-1 for none), and `windows.start` and `windows.stop` bound its subwords there.
        windows = subwords.prepare(make_block(words, "word", slice(0, len(words)))).inputs
        self._position_of_word = windows.stop - 1 if is_causal else windows.start
        self._example_of_word = np.full(len(words), _NO_EXAMPLE)
        self.examples: list[Example] = []

        label_numbers = pd.Index(labels).get_indexer(words["gold"])  # -1 for no label, or for an unknown one.
        # Equal sentences share a window, but each is an example of its own, as their labels may differ.
        rows_by_example = words.groupby([words["sentence"], windows.window]).indices
        keys = [(sentence, window) for sentence, window in rows_by_example if window >= 0]
        # Shortest first, so that scoring pads little. Training shuffles them anyway.
        keys.sort(key=lambda key: len(windows.ids[key[1]]))
        for sentence, window in keys:
            rows = rows_by_example[sentence, window]
            targets = np.full(len(windows.ids[window]), IGNORED_LABEL)
            labelled_rows = rows[label_numbers[rows] >= 0]
            for row in labelled_rows[::-1]:  # Backwards, so that a shared subword learns the first word's label.
                targets[self._position_of_word[row]] = label_numbers[row]
            self._example_of_word[rows] = len(self.examples)
            self.examples.append({"input_ids": list(windows.ids[window]), "labels": targets.tolist()})

    def tabulate(self, predicted_numbers: np.ndarray, fallback_label: str) -> pd.DataFrame:
        """Return the labelled words, with their `row` in the split and their `predicted` label.

        `predicted_numbers` has a label's number for each (example, position). A word that has no token gets
        `fallback_label`.
        """
        has_token = self._example_of_word != _NO_EXAMPLE
        numbers = predicted_numbers[self._example_of_word[has_token], self._position_of_word[has_token]]
        predicted = np.full(len(self._words), fallback_label, object)
        predicted[has_token] = np.array(self._labels, object)[numbers]
        # This column only records the words' spelling and spacing in the sentence.
        table = self._words.drop(columns=AS_WRITTEN, errors="ignore").assign(predicted=predicted)
        return table[table["gold"] != ""].reset_index(names="row")
