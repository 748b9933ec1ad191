"""The half of `predict` that reads new text and runs the model on it. `api/prediction_job.py` adds the probe.

`new_text.py` reads the text a part at a time, `word_splitting.py` divides plain sentences into words, and
`example_vectors.py` gives a vector for each thing that is to be labelled.
"""
