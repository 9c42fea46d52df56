"""Standard errors, tests, intervals and diagnostics of a fitted model."""
