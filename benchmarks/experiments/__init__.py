"""The papers' experiments, one script each. The figures in brackets are the papers' own."""
