"""Understand and rewrite the user's cells. Causes use it through `code.Code`."""
