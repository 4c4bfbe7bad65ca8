"""Problems that label nodes with classes, soft labels or values, and their read-outs."""
