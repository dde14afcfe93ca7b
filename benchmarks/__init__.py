"""Measurements of speed and memory. docs/speed.md has the commands and the figures."""
