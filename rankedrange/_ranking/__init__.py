"""The ranked range: which ranks count, and how much."""
