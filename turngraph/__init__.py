"""Understand dialogue with graphs. This package holds what surrounds a run."""

from graphs.lazy import lazy_exports

_EXPORTS = {"check_method": "checks", "load": "loading"}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
