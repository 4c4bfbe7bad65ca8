"""The statement as numbers: `explicit`, from its `summands` and `conditions`, by `rewriting` it."""
