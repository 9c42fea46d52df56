"""The estimators' side of `lineal.inference`."""
