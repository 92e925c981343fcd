"""The estimators that predict a row's top k labels, and their scorers. docs/tagging.md has the method."""
