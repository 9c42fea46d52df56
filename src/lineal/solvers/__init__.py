"""Optimisers. They see sums over rows, never how rows are stored or where they live."""
