"""Random search with successive halving over folds."""
