"""Networks that put frozen turn vectors in context, and that CKCL can mask."""

from lightning_modules.backbones.base import Backbone, Turns
from lightning_modules.backbones.cosmic import Cosmic
from lightning_modules.backbones.graph import KnowledgeGraphNetwork

__all__ = ["Backbone", "Cosmic", "KnowledgeGraphNetwork", "Turns"]
