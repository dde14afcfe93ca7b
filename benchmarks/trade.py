"""TRADE's training step, decoding and memory, beside the same model computed the direct way.

The direct way pads histories and values, and keeps a probability for every slot, step and word.

    python benchmarks/trade.py PATH_TO_MULTIWOZ [--device cuda]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence, pad_sequence
from torch_geometric.data import Batch

from datamodules import MultiWOZDataModule
from graphs.store import GraphStore
from lightning_modules import TRADE
from lightning_modules.losses import combine

PAPER = {"encoder": "bigru", "embedding_size": 400, "hidden_size": 800, "max_tokens": 2048}
GIB = 2**30


def direct(model: TRADE, batch: Batch, targets: Tensor | None) -> tuple[Tensor, Tensor]:
    """Gates [B, J, 3] and probabilities [B, J, steps, V]; greedy without `targets`."""
    table, lengths = model.encoder.embedding, batch.token_count.tolist()
    packed = pack_sequence(table(batch.tokens).split(lengths), enforce_sorted=False)
    states, finals = model.encoder.rnn.layers[0](packed)
    history = sum(pad_packed_sequence(states, batch_first=True)[0].chunk(2, 2))
    words = pad_sequence(batch.tokens.split(lengths), True, -1)[:, None]
    turns, slots = batch.y.shape
    state = finals.sum(0)[:, None].expand(-1, slots, -1)
    fed = (model.domains(model.slot_domain) + model.names(model.slot_name)).expand(turns, -1, -1)
    steps, contexts = [], []
    for step in range(model.hparams["max_value_words"] if targets is None else targets.size(2)):
        state = model.generator.cell(fed.flatten(0, 1), state.flatten(0, 1)).view_as(fed)
        weights = (state @ history.mT).masked_fill(words < 0, -torch.inf).softmax(2)
        contexts.append(weights @ history)
        switch = model.generator.switch(torch.cat([state, contexts[-1], fed], 2)).sigmoid()
        generated = switch * F.linear(state, table.weight).softmax(2)
        places = words.clamp(min=0).expand_as(weights)
        steps.append(generated.scatter_add(2, places, (1 - switch) * weights))
        fed = table(steps[-1].argmax(2) if targets is None else targets[..., step].clamp(min=0))
    return model.gate(contexts[0]), torch.stack(steps, 2)


def direct_loss(model: TRADE, batch: Batch) -> Tensor:
    values = batch.value_words.split(batch.value_count.tolist())
    targets = pad_sequence(values, True, -1).unflatten(0, batch.y.shape)
    gates, probabilities = direct(model, batch, targets)
    chosen = probabilities.gather(3, targets.clamp(min=0)[..., None])[targets >= 0]
    return F.cross_entropy(gates.flatten(0, 1), batch.y.flatten()) - chosen.log().mean()


def our_loss(model: TRADE, batch: Batch) -> Tensor:
    return combine(model.losses(batch, model(batch)), average=True, filler=False)[0]


def our_decoding(model: TRADE, batch: Batch) -> None:
    """With the gold gates, so that as many slots are decoded as by a trained model. These
    untrained values never end early, which makes it a lower bound on the speed."""
    output = model(batch)
    output.logits[model.task] = F.one_hot(batch.y, 3).float()
    model.decode(batch, output)


def turns_per_second(work: Callable[[Batch], object], batches: list[Batch]) -> float:
    on_gpu = batches[0].y.is_cuda
    wait = torch.cuda.synchronize if on_gpu else lambda: None
    clock = time.process_time if not on_gpu and torch.get_num_threads() == 1 else time.perf_counter
    if on_gpu:
        work(batches[0])
    wait()
    start = clock()
    for batch in batches:
        work(batch)
    wait()
    return sum(len(batch.y) for batch in batches) / (clock() - start)


def peak_memory(work: Callable[[], object], device: str) -> float:
    """GiB that tensors take beyond what was there before."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return (torch.cuda.max_memory_allocated() - before) / GIB
    with torch.profiler.profile(profile_memory=True) as profile:
        work()
    events = profile.profiler.kineto_results.events()
    changes = sorted((e.start_ns(), e.nbytes()) for e in events if e.name() == "[memory]")
    return float(torch.tensor([size for _, size in changes]).cumsum(0).max()) / GIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--batches", type=int, default=3)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    data = MultiWOZDataModule(arguments.path)
    model = TRADE(data.schema, spelling="multiwoz", **PAPER)
    model.builder.fit(data.dialogues("train"))
    model.setup("fit")
    model.to(arguments.device)
    store = GraphStore.from_graphs(map(model.builder.build, data.dialogues("train")[::40]))
    drawn = torch.randperm(len(store)).split(32)[: arguments.batches]
    batches = [store.batch(graphs.numpy()).to(arguments.device) for graphs in drawn]
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.0, fused=True)

    def step(loss: Callable[[TRADE, Batch], Tensor], batch: Batch) -> None:
        optimizer.zero_grad()
        loss(model, batch).backward()
        optimizer.step()

    ways = (partial(step, our_loss), partial(step, direct_loss))
    rows = {"training, turns/s": [turns_per_second(way, batches) for way in ways]}
    optimizer.zero_grad()
    rows["training, peak GiB"] = [
        peak_memory(partial(way, batches[0]), arguments.device) for way in ways
    ]
    with torch.inference_mode():
        model.eval()
        decoders = (partial(our_decoding, model), partial(direct, model, targets=None))
        rows["decoding, turns/s"] = [turns_per_second(way, batches) for way in decoders]
    print(f"{'batch 32':20}{'turngraph':>10}{'direct':>10}{'ratio':>8}")
    for name, (ours, theirs) in rows.items():
        print(f"{name:20}{ours:10.2f}{theirs:10.2f}{ours / theirs:8.2f}")


if __name__ == "__main__":
    main()
