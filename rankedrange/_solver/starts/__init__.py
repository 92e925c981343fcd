"""Start points. F is not convex, so the start decides which critical point DCA finds.

search         from `init` and `n_starts` to the starts of a linear model: candidates, a descent on F, and the best
descent        that descent: L-BFGS on F itself, over growing samples
centrality     the rows nearest to the bulk, whose fit far outliers cannot capture
guard          refusing the starts that they have captured
concentration  FAST-LTS's candidates, for regression
custom         the starts of a `CustomProblem`
"""
