"""What each of CVXPY's atoms is read as."""
