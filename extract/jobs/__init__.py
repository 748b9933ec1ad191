"""Planning and running the work of the commands that run models.

An extraction, which stores hidden states, starts in `extraction.py`. `planner.py` divides it into jobs (`job.py`), and
`filling.py` and `blocks.py` run each. Every other command that runs a model goes through `runner.py`.
"""
