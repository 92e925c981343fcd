"""Objectives and their convex subproblems: all that the DCA loop, the starts and the backends see."""
