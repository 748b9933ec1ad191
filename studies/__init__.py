"""Declarations: study files, tasks, and facts about corpora, models and languages. Nothing here runs."""
