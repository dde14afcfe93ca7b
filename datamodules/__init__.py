"""One LightningDataModule per corpus, and the readers, cache and batch plans beneath them."""

from graphs.lazy import lazy_exports

_EXPORTS = {
    "Corpus": "corpus",
    "DialogueDataModule": "base",
    "CustomDataModule": "custom",
    "DailyDialogDataModule": "corpora",
    "DialogREDataModule": "corpora",
    "DocREDDataModule": "corpora",
    "EmoryNLPDataModule": "corpora",
    "IEMOCAPDataModule": "corpora",
    "MastodonDataModule": "corpora",
    "MELDDataModule": "corpora",
    "MultiWOZDataModule": "corpora",
    "SampleDataModule": "corpora",
}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
