"""Findings as text, HTML, JSON and widgets. Whatever a finding holds stays text in each."""
