"""The ranked range: which ranks count, and how much. Nothing else in the solver reads k or m.

weights    `RankWeights`, the questions that the solver may ask
plain      its answers for rows that count once each
weighted   and for rows with weights, or classes with their own m
spectral   and for a spectrum, which weighs the range's ranks unequally
groups     and for any of these over the mean losses of groups
spectrum   `Spectrum`, as users give it; `curve` holds its arithmetic, and `spectral_sum` its convex ranking
convex     the convex rankings that stand in for it in a subproblem
smoothing  their smoothed forms, for Newton's method and the dual bound
arguments  from a user's k and m to a `RankWeights`
selection  finding the largest values
operators  `sorr`, `aorr` and the top-k measures
"""
