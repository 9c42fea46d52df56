"""What a fit says about its own uncertainty: errors, tests, intervals and diagnostics."""
