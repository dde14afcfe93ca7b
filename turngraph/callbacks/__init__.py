"""The callbacks that every run gets."""
