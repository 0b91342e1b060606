"""Making, viewing and indexing tensors."""
