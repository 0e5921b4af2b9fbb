"""Jobs, checkpoints, and the local and Dask executors."""
