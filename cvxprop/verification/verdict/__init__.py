"""Whether a candidate passes: its feasibility, and its objective against a reference."""
