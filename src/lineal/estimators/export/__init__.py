"""The estimators' side of `lineal.export`."""
