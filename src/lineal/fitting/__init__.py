"""From checked input to coefficients: the choice of route, paths and folds."""
