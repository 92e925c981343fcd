"""R's `lmrob`, the MM-estimator of `robustbase`."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from data import Array
from peers import run_r

# Its limits on iterations are raised so that it converges. Its shortcut for many rows fails on rare dummies.
_SCRIPT = """
library(robustbase); D <- read.csv("data.csv", header = FALSE)
run <- function(...) {
  began <- proc.time(); turns <- 0
  repeat {
    set.seed(1); fit <- lmrob(V1 ~ ., D, k.max = 2000, max.it = 500, ...); summary(fit); turns <- turns + 1
    spent <- sum((proc.time() - began)[1:2])
    if (spent > 0.1) break
  }
  if (!fit$converged) message("lmrob did not converge")
  c(ifelse(is.na(coef(fit)), 0, coef(fit)), spent / turns)
}
invisible(summary(lmrob(stack.loss ~ ., stackloss)))
found <- tryCatch(run(), error = function(e) { message(conditionMessage(e)); run(fast.s.large.n = Inf) })
cat(format(found, digits = 15))
"""


class Line(NamedTuple):
    intercept: float
    coef: Array
    seconds: float  # of CPU time for a fit and its summary, once R is warm


def lmrob(X: Array, y: Array) -> Line:
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder) / "data.csv", np.c_[y, X], delimiter=",")
        intercept, *coef, seconds = map(float, run_r(_SCRIPT, folder).split())
    return Line(intercept, np.array(coef), seconds)
