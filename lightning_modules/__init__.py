"""One LightningModule per method; beneath them encoders, layers, losses and metrics."""

from graphs.lazy import lazy_exports

# Name to class and summary. Each class lives in the module of that name.
METHODS = {
    "baseline": ("Baseline", "an encoder and a linear layer, with no graph"),
    "ckcl": ("CKCL", "emotions, with contrastive learning on context, knowledge and labels"),
    "cogat": ("CoGAT", "joint turn labelling with a co-interactive graph attention network"),
    "geda": ("GEDA", "relations and their evidence, encoding each text once for all its pairs"),
    "trade": ("TRADE", "dialogue states, generated slot by slot with a copy mechanism"),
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
