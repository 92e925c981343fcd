"""`TopKClassifier`, which chooses its own loss, penalty and stopping point. docs/tagging.md has the method."""

from .classifier import TopKClassifier

__all__ = ["TopKClassifier"]

TopKClassifier.__module__ = "rankedrange"  # the name that pickles store
