"""Optimisers for penalties with kinks: L1, groups and bounds."""
