"""Ever better optima of a statement, from a generic solver or the structured one."""
