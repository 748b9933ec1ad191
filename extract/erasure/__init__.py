"""The `erase` command: remove a word label from one layer's hidden states, and measure what that costs the model.

`erase_command.py` is the entry point. `erasure_job.py` prepares one model and task, `passages.py` turns text into
inputs, `leace.py` fits the erasers, and `measuring.py` runs the model with them.
"""
