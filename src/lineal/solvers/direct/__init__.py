"""Factorisations, rank, and least squares."""
