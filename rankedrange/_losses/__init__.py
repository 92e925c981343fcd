"""Individual losses. A new kind of model is a new loss here, never a new solver."""
