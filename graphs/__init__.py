"""Dialogue records, tokenisation, edge rules and the builders that make graphs of them."""
