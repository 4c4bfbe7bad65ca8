"""Problems, solutions, the registry and the choice of solver. Nothing here knows a method."""
