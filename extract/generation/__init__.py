"""The `generate` command: continue prompts with each model, and store the text.

The samplers themselves are `checkpoint_sampling.py` and `service_sampling.py` in `extract/models/`.
"""
