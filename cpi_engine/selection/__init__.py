"""Choosing the features that a model can do with, and what leaving out the others costs."""
