"""Arrays in, arrays out: the solvers under the fast paths. Nothing here is public."""
