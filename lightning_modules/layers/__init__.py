"""Layers that work on sequences and graphs laid end to end, with no padding."""
