"""Scores as torchmetrics. Their states are counts, so any number of ranks gives one answer."""
