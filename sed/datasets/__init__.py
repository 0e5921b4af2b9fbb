"""The data set manifest, one module for each layout, source groups and splits."""
