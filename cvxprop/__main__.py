"""`python -m cvxprop` is the `cvxprop` command."""

from cvxprop.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
