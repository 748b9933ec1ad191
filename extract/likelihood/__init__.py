"""The `likelihood` command: how many bits a language model needs for each text and word of a corpus.

`likelihood_command.py` has the steps. `texts.py` chooses the text, `chunks.py` divides it, `tokenised.py` and
`hidden_text.py` see what the tokenizer makes of it, `inputs.py` builds the inputs, and `surprisal.py` runs them.
"""
