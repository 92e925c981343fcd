"""The sizes in which work is cut up or sampled, and what it costs. They decide the time and the memory."""

BLOCK_ENTRIES = 200_000  # of X, copied at a time: they stay in cache
BLOCK_ROWS = 50_000  # whose own few numbers are worked on at a time, so that no copy of a long vector is made
# Of neighbouring rows that are drawn together. They are read twice as fast, but may be alike.
LONGEST_RUN = 16
SCORE_WORK = 50  # multiplications that take as long as one score's loss and its derivatives
BLAS_SPEED = 8  # of a product of matrices, against a pass that waits for memory
COVARIANCE_ROWS = 4000  # that fix one well enough to precondition; all rows take as many passes
TYPICAL_ROWS = 1000  # that show what is usual of a row, such as its size or its loss
