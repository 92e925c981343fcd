"""Start points. F is not convex, so the start decides which critical point DCA finds."""
