"""`finetune`: training a model to tag words."""
