"""The commands around training, start-up included, on a small input and on ten copies of it.

python -m benchmarks.commands DATA
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

from benchmarks.inputs import EDITIONS, write_copies
from benchmarks.launch import run_module
from datamodules.readers import read_corpus

COPIES = (1, 10)
SMALL = "--model.encoder=bilstm --model.hidden_size=32 --model.embedding_size=32"
COMMANDS = {
    "inspect": "inspect {chats}",
    "convert": "convert {chats} --output {folder}/converted",
    "prepare": f"prepare --config cogat/custom {SMALL} --data.path {{chats}}",
    "fit, one epoch": f"fit --config cogat/custom {SMALL} --data.path {{chats}} "
    "--trainer.max_epochs 1 --run_dir {folder}/run",
    "predict, CSV": "predict {folder}/run {chats} --output {folder}/labelled.csv",
    "predict, page": "predict {folder}/run {chats} --output {folder}/labelled.html",
    "fit one step, then F1 and F1c": f"fit --config geda/dialogre {SMALL} --model.pair_size 32 "
    "--data.path {scenes} --trainer.max_steps 1 --run_dir {folder}/relations",
}


def write_inputs(data: Path, copies: int, folder: Path) -> dict[str, Path]:
    """EmoryNLP's val split, and a tenth of DialogRE's test split."""
    places = {"folder": folder, "chats": folder / "chats.jsonl", "scenes": folder / "scenes"}
    chats = read_corpus("emorynlp", data / "emorynlp" / EDITIONS["emorynlp"]).splits["val"]
    write_copies(chats, copies, places["chats"])
    source = data / "dialogre" / EDITIONS["dialogre"]
    places["scenes"].mkdir()
    for split in ("train", "dev", "test"):
        scenes = json.loads((source / f"{split}.json").read_bytes())[:36]
        (places["scenes"] / f"{split}.json").write_text(
            json.dumps(scenes * (copies if split == "test" else 1))
        )
    return places


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    seconds: dict[str, list[str]] = {name: [] for name in COMMANDS}
    for copies in COPIES:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TURNGRAPH_CACHE"] = str(Path(folder, "cache"))
            places = write_inputs(data, copies, Path(folder))
            for name, line in COMMANDS.items():
                start = time.perf_counter()
                run_module("turngraph", *(word.format(**places) for word in line.split()))
                seconds[name].append(f"{time.perf_counter() - start:.1f} s")
    print("| Command | Small | Ten times |\n|---|---|---|")
    for name, times in seconds.items():
        print(f"| {name} | {' | '.join(times)} |")


if __name__ == "__main__":
    main()
