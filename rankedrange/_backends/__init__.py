"""Backends: each minimises one convex subproblem.

base     what a backend is, and what it returns
choice   which one a name means, and what gap a run asks of it
driver   the one loop over a method's steps. `newton`, `lbfgs` and `sgd` each supply such a method
bound    the one proof, from a method's cuts. `flows` prepares the cuts of many labels for it
exact    cvxpy
"""
