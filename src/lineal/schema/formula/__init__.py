"""Formulas: text becomes a tree of allowed operations, which learns from training rows and encodes any."""
