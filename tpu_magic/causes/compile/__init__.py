"""Programs that XLA cannot compile."""
