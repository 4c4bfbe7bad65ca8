"""Gradients through a solve, and what is tuned or learned by solving many times."""
