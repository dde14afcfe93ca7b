"""One LightningModule per method; beneath them encoders, layers, losses and metrics."""

from graphs.lazy import lazy_exports

# Name to class and summary. Each class lives in the module of that name.
METHODS = {
    "baseline": ("Baseline", "an encoder and a linear layer, with no graph"),
    "cogat": ("CoGAT", "joint turn labelling with a co-interactive graph attention network"),
    "tucore_gcn": ("TucoreGCN", "relations and emotions from a graph of turns and arguments"),
}
_EXPORTS = {
    "DialogueModule": "base",
    "Loss": "losses",
    "Output": "base",
    **{class_name: module for module, (class_name, _) in METHODS.items()},
}
__all__ = ["METHODS", *_EXPORTS]
__getattr__ = lazy_exports(__name__, _EXPORTS)
