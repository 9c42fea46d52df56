"""What each plot and the report show of a fitted estimator. The drawing is in `lineal.plots`."""
