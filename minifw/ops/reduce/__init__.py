"""Reductions, sorting and searching."""
