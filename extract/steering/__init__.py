"""The `steer` command: push a model towards a language as it writes.

Start at `steer_command.py`. `analysis/analyses/steering.py` holds the settings, and scores what the model wrote.
"""
