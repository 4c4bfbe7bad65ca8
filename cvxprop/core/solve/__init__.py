"""From a problem to its solution.

- `solving`: runs the `choice` of solver, which rests on the `cost` of a generic solve.
- `structured`: the `compiled_answer` of a statement that is one Form, or else the `relaxed_answer`,
  whose multipliers a `bundle` chooses.
- `generic`: the statement given to a CVXPY solver, in other `units`, by a `solver_call`. Its
  `attempts` are checked, and the best is the `generic_answer`.
- `monitor`: the time limit, the callback and the history.
- `points`: the shape, objective and certificate of any point, by a shortcut or else by `assess`.
"""
