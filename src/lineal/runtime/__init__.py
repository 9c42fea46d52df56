"""Threads, compilation and errors: what every layer stands on."""
