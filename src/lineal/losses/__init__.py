"""What is summed over rows. A loss sees the linear predictor, never X."""
