"""`verify` and `falsify`, and their reports.

- `verify`: the call.
- `statement/`: the statement as numbers. Its `plain` wraps a CVXPY problem.
- `reference/`: ever better optima of that.
- `verdict/`: the `verifier` takes each of the `candidates` through those, until a `comparison` is
  final. That rests on the `sizes` of its entries, its `feasibility`, and an `allowance`.
- `diagnosis/`: `lookalikes`, other `settings`, and the `locations` of the `residual`.
- `rows`: the figures and the diagnosis for the `report`.
- `falsify`: the same on many small problems, with a `reproducer` for one that fails.
"""
