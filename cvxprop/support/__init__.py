"""Errors, argument checks, memory limits, progress, display and atomic writes. No mathematics."""
