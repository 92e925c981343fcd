"""The sizes in which work is cut up. They change the time and the memory, and the answer only by rounding."""

BLOCK_ENTRIES = 200_000  # of X, copied at a time: they stay in cache
BLOCK_ROWS = 50_000  # whose own few numbers are worked on at a time, so that no copy of a long vector is made
# Of neighbouring rows that are drawn together. They are read twice as fast, but may be alike.
LONGEST_RUN = 16
SCORE_WORK = 50  # multiplications that take as long as one score's loss and its derivatives
