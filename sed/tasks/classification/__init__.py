"""The clip classification task."""
