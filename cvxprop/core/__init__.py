"""`Problem`, `Solution`, the registry of fast paths, and the solve."""

# Modules that register fast paths. They are imported on first use, so that importing the package
# is instant and a problem unpickled in a new process still finds its solvers.
providers: list[str] = []
