"""What every layer stands on: argument checks, selection, the data matrix and compiled loops."""
