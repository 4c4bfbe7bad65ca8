"""`verify`, and its report."""
