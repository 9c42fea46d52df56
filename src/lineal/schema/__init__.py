"""What the columns of X mean, learned in training and applied again at predict."""
