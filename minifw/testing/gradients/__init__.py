"""The gradient checker."""
