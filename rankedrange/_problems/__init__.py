"""Problems: an objective F, and the convex subproblem that lies above it at any point."""
