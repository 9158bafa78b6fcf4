"""Data that does not fit the model or the loss."""
