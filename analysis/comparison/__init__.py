"""Paired comparisons of stored scores, for the `compare` command and for the report's findings.

Both use the same two types and the same two steps:

- `model_results.py`: `ModelResults`, the results of one model.
- `result_pair.py`: `ResultPair`, two of those, whose difference is tested.
- `pairing.py` decides which results can be compared.
- `paired_tests.py` tests the pairs, and corrects their p-values.

`compare_command.py` and `findings_tests.py` only say which pairs the command and the report ask for.
"""
