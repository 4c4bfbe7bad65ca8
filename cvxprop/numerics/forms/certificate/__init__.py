"""The dual bound, which alone decides that a solve is done."""
