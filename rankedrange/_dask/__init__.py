"""Rows that stay in Dask's blocks. Nothing else imports Dask, and this is imported only for such data.

cluster     `map_reduce`, and holding blocks on the workers
blocks      from one block to checked numbers
sources     from a user's collections to blocks that come from one read
table       X, y and the weights, lined up and checked, and a sample of them
selection   exact weighted order statistics
rows        what a task does with one block
ranking     the range of losses in blocks
objective   F and its subproblems
predictions lazy scores, and measures of them
"""
