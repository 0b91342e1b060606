"""Looking at a model and at its tape, in a terminal or in a notebook."""
