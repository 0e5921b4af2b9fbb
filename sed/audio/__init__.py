"""Audio in blocks, resampling, and tables of events."""
