"""What CVXPY would change in a problem on its way to a solver, and how that is kept."""
