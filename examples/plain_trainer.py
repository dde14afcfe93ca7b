"""Training, scoring, saving and predicting with Lightning's own Trainer.

python plain_trainer.py
"""

from pathlib import Path

import pytorch_lightning as pl

import turngraph
from datamodules import SampleDataModule
from lightning_modules import CoGAT
from lightning_modules.model_folder import ModelFolder

pl.seed_everything(0)
data = SampleDataModule(batch_size=8)
model = CoGAT(data.schema, hidden_size=32, embedding_size=32, heads=2, learning_rate=0.01)

trainer = pl.Trainer(max_epochs=3, devices=1, logger=False, enable_checkpointing=False)
trainer.fit(model, datamodule=data)
trainer.test(model, datamodule=data)
ModelFolder(Path("runs/plain/model")).save(model)

chat = [("customer", "It broke again."), ("agent", "Sorry, I'll send a new one.")]
(answered,) = turngraph.load("runs/plain").predict([chat])
for turn in answered["turns"]:
    print(turn["text"], turn["predicted"])
