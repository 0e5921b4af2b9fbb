"""Evaluation metrics. Counts are computed first, and metrics from counts."""
