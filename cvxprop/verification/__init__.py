"""`verify` and `falsify`, and their reports.

- `verify`: the call. `candidates` reads what it is given, and `plain` wraps a CVXPY problem.
- `explicit`: the statement as numbers, from its `summands` and `conditions`, by `rewriting` it.
- `references`: ever better optima, from the `optima` of a generic solver or the structured one.
- `examiner`: takes a candidate through those, until it has a `verdict`. That rests on its
  `feasibility`, and on the `allowance` of each of the `parts`.
- `rows`: the figures for the `report`, and the diagnosis from `lookalikes`, other `settings`, and
  the `locations` of the `residual`.
- `falsify`: the same on many small problems, with the `recipe` for one that fails.
"""
