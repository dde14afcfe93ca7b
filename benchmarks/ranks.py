"""What DDP adds to a training step, on two CPU ranks of one thread each.

python -m benchmarks.ranks DATA
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.inputs import MINILM, recipe_options
from benchmarks.launch import timed_fit

# A rank's share of a batch, the steps to time, and further options.
CASES = {
    "cogat/dailydialog-paper": (32, 10, []),
    "tucore_gcn/dialogre": (6, 4, [f"--model.encoder={MINILM}"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    os.environ["OMP_NUM_THREADS"] = "1"
    print("| Recipe | Gradients | A step alone | On two ranks | Efficiency |\n" + "|---" * 5 + "|")
    for recipe, (share, steps, own) in CASES.items():
        options = [*recipe_options(recipe, data), *own, "--trainer.accelerator=cpu"]
        options += [f"--trainer.limit_train_batches={1 + steps}", "--trainer.limit_val_batches=1"]
        options += ["--data.eval_tokens=512"]
        # Two at once, so that they compete for memory as two ranks do.
        with ThreadPoolExecutor(2) as pool:
            alone, _ = pool.map(
                timed_fit, ["fast"] * 2, [[*options, f"--data.batch_size={share}"]] * 2
            )
        together = timed_fit(
            "fast", [*options, "--config=hardware/cpu-ddp", f"--data.batch_size={2 * share}"]
        )
        print(
            f"| {recipe} | {alone['gradient_bytes'] / 1e6:.0f} MB | {alone['step']:.2f} s "
            f"| {together['step']:.2f} s | {alone['step'] / together['step']:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
