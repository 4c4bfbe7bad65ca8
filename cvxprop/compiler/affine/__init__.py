"""Affine expressions, as maps of the one matrix `X`."""
