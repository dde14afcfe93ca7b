"""A tiny `fit` for each method, on data of its kind."""

from tests.ckcl_samples import write_atomic
from tests.samples import CHATS, SCENES, write_dialogues
from tests.states import BOOKINGS

# In batches of three, each of these has a step that leaves one of two ranks idle.
DATA = {
    "baseline": [*CHATS, *CHATS[:3]],
    "ckcl": [*CHATS, *CHATS[:3]],
    "cogat": [*CHATS, *CHATS[:3]],
    "geda": SCENES * 2,
    "trade": BOOKINGS * 2,
    "tucore_gcn": [*SCENES, SCENES[0]],
}


def tiny_fit(method, encoder, folder, tiny_encoder):
    for split in ("train", "val", "test"):
        write_dialogues(folder / method / f"{split}.jsonl", DATA[method])
    own = {"geda": ["--model.pair_size=8"]}.get(method, [])
    if method == "ckcl":
        atomic = folder / "atomic"
        own = [
            f"--model.knowledge={atomic if atomic.exists() else write_atomic(atomic)}",
            f"--model.retriever={tiny_encoder('bert')}",
            *("--model.state_size=6", "--model.emotion_size=6", "--model.encoder_epochs=1"),
        ]
    return [
        *("fit", f"--config={method}/custom", f"--data.path={folder / method}", *own),
        *(
            f"--model.encoder={tiny_encoder(encoder)}",
            "--model.hidden_size=16",
            "--model.embedding_size=8",
        ),
        *("--data.batch_size=3", "--data.eval_tokens=150", "--trainer.accelerator=cpu"),
    ]
