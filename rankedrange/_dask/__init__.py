"""Rows that stay in Dask's blocks. Nothing else imports Dask, and this is imported only for such data.

cluster     running a function on every block
blocks      from one block to checked numbers
sources     from a user's collections to blocks that come from one read
table       X, y and the weights, lined up and checked, and a sample of them
selection   exact weighted order statistics
rows        what a task does with one block
ranking     the `RankWeights` of losses in blocks
objective   F and its subproblems
newton      the smoothed subproblem, as a sum over blocks
problem     from a table and a user's arguments to the objective
predictions lazy scores, and measures of them
"""
