"""Many solves in one call: variants over seeds, and warm-started paths."""

from .paths import Path, path
from .variants import Study, study

__all__ = ["Path", "Study", "path", "study"]
