"""Problems, solutions, the fast-path registry and `verify`. Nothing here knows a method."""
