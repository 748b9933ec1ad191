"""The stage that reads corpora and runs models. It is the only part of probestore that imports torch.

`corpora/` reads text and labels, and `models/` loads and runs models. `jobs/` plans and runs an extraction, which
stores hidden states. `finetuning/`, `erasure/`, `generation/` and `imported/` each hold one further command.
"""
