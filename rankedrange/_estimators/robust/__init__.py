"""The estimators with nothing to tune. Each estimates m from the data, and ends in an AoRR fit."""
