"""The mathematics of classifiers: discriminants, reductions to binary problems, and decisions."""
