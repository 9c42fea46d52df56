"""What is added to the loss. A penalty never sees data."""
