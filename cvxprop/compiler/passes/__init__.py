"""From the summands that were read to a Form."""
