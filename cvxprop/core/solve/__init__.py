"""From a problem to its solution.

- `solving`: runs the `choice` of solver, which rests on the `cost` of a generic solve.
- `structured`: the statement compiled into a Form. `plain` does that for a CVXPY problem.
- `generic`: the statement given to a CVXPY solver, in other `units`, by a `solver_call`.
- `points`: the shape, objective and certificate of any point, by a shortcut or else by `assess`.
"""
