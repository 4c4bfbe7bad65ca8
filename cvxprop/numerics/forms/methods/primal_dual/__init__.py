"""Restarted Halpern iteration on the primal-dual step, which suits any Form."""
