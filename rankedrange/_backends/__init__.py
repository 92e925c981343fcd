"""Backends: each minimises one convex subproblem."""
