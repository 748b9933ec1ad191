"""The `finetune` command: train a whole model to tag words, to compare with the probes.

`finetune_command.py` is the entry point. `tagger.py` trains and predicts, on the inputs of `tagger_examples.py`.
`model_folders.py` decides where each fine-tuned model is saved.
"""
