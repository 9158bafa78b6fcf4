"""Packages that do not work together."""
