"""The ranked range: which ranks count, and how much.

base       `Range`, its amounts; and `Ranking`, the questions that the solver may ask of it
rows       the ranking of rows, with their weights, a limit for each class and a spectrum
groups     the same over the mean losses of groups
arguments  from a user's k and m to a `Ranking`
convex     the convex rankings that stand in for it in a subproblem
smoothing  their smoothed forms, for Newton's method and the dual bound
spectrum   `Spectrum`, as users give it; `curve` holds its arithmetic, and `spectral` its convex ranking
selection  finding the largest values
operators  `sorr`, `aorr` and the top-k measures
"""
