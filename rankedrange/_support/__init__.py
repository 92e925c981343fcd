"""Argument checks, threads, compilation and memory limits. Nothing here knows the method."""
