"""COSMIC: COmmonSense knowledge for eMotion Identification in Conversations
(Ghosal, Majumder, Gelbukh, Mihalcea and Poria, Findings of EMNLP 2020)."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_modules.backbones.base import Backbone, Turns
from lightning_modules.layers.cpu_bf16 import round_rows
from lightning_modules.layers.dropout import Dropout
from lightning_modules.layers.packing import Packing
from lightning_modules.layers.products import Linear, baddbmm
from lightning_modules.layers.recurrent import Steps
from lightning_modules.layers.stepwise import GRUCells, gru_step, in_time_order, running

Attention = Literal["simple", "matching"]
ContextMask = Literal["turn", "attention"]


class Cosmic(Backbone):
    """Tracks the context g, the emotion e, and each person's internal state q, external state r
    and intent n. For a turn u by speaker s, with every listener l:

        g'   = GRU([u; q_s; r_s], g)            c    = attention over earlier g
        q_s' = GRU([xEffect; c], q_s)           r_s' = GRU([u; xReact; c], r_s)
        q_l' = GRU([oEffect; q_s'], q_l)        r_l' = GRU([u; oReact; r_s'], r_l)
        n_s' = GRU([xIntent; q_s'], n_s)        e'   = GRU([u; q_s'; r_s'; n_s'], e)

    Nothing feeds back from n or e, so each has a loop of its own whose whole input is known.
    The D directions step together, and a dialogue that has ended takes no more steps.
    """

    def __init__(
        self,
        text_size: int,
        knowledge_size: int,
        hidden_size: int = 100,
        state_size: int = 150,
        emotion_size: int = 450,
        attention: Attention = "simple",
        final_attention: bool = False,
        residual: bool = False,
        dropout: float = 0.5,
        recurrent_dropout: float = 0.3,
        bidirectional: bool = True,
        context_mask: ContextMask = "turn",
    ) -> None:
        super().__init__()
        self.directions = directions = 1 + bidirectional
        self.attention, self.residual, self.context_mask = attention, residual, context_mask
        personal = [knowledge_size, hidden_size + knowledge_size]
        self.read_text = nn.Linear(text_size, hidden_size)
        self.context = GRUCells([hidden_size], 2 * state_size, state_size, directions)
        self.speaker = GRUCells(personal, state_size, state_size, directions)
        self.listener = GRUCells(personal, state_size, state_size, directions)
        self.intent = GRUCells([knowledge_size], state_size, state_size, directions)
        self.emotion = GRUCells([hidden_size], 3 * state_size, emotion_size, directions)
        self.score = (
            nn.Linear(state_size, directions, bias=False)
            if attention == "simple"
            else nn.Linear(hidden_size, directions * state_size)
        )
        width = directions * emotion_size
        self.final_query = Linear(width, width) if final_attention else None
        self.output = nn.Linear(width, hidden_size)
        self.dropout, self.recurrent_dropout = Dropout(dropout), Dropout(recurrent_dropout)

    def project_knowledge(self, knowledge: Tensor) -> Tensor:
        """Each relation's share of its cell's gates: a third of all the arithmetic."""
        x_intent, x_effect, x_react, o_effect, o_react = round_rows(knowledge).unbind(1)
        # Only a CPU is bound by these products, and gains from bf16.
        with torch.autocast("cuda", enabled=False):
            gates = [
                *self.intent.tail_gates(x_intent),
                *self.speaker.tail_gates(x_effect, x_react),
                *self.listener.tail_gates(o_effect, o_react),
            ]
        stacked = torch.stack(gates, dim=1)[: len(knowledge)].to(knowledge.dtype)
        return stacked.unflatten(2, (self.directions, -1))

    def mask_context(self, turns: Turns) -> Turns:
        """CKCL's release only sets c to zero, so q, r, n and e still carry the other turns."""
        if self.context_mask == "attention":
            return replace(turns, attends=torch.zeros_like(turns.attends))
        return super().mask_context(turns)

    def forward(self, turns: Turns) -> Tensor:
        # Rounding would build up along a dialogue, and products this small gain nothing from bf16.
        with torch.autocast(turns.text.device.type, enabled=False):
            clock = _Clock(turns, self.directions)
            u = self.read_text(turns.text)
            _, relations, directions, _ = turns.knowledge.shape
            knowledge = in_time_order(turns.knowledge, clock.order, relations)
            intent, *personal = knowledge.split([directions, 2 * directions, 2 * directions])
            q, r = self._personal_states(u, personal, turns.attends, clock).chunk(2)
            n = self._intents(intent, q, clock)
            e = self._emotions(u, torch.cat([q, r, n], dim=2), clock)
            by_turn = [each.index_select(0, at) for each, at in zip(e, clock.places, strict=True)]
            m = self.recurrent_dropout(torch.cat(by_turn, dim=1))
            if self.final_query is not None:
                m = self._attend_to_all(self.final_query(m), m, clock.dialogues)
            h = self.dropout(self.output(m).relu())
            return h + u if self.residual else h

    def _personal_states(
        self, u: Tensor, knowledge: list[Tensor], attending: Tensor, clock: _Clock
    ) -> Tensor:
        """q_s' and r_s' at every step, [2D, N, state_size]."""
        about_speaker, about_others = knowledge
        order, sizes, size = clock.order, clock.sizes, self.context.size

        def gates(cells: GRUCells, state_rows: list[int], known: Tensor) -> tuple:
            return cells.input_gates(known, sizes), cells.state_gates(state_rows)

        said, speaker, listener = F.embedding(order, u), self.speaker, self.listener
        g_input, g_state = gates(self.context, sizes, self.context.known_gates(order, u))
        s_input, s_state = gates(speaker, sizes, speaker.complete(about_speaker, said))
        l_input, l_state = gates(listener, clock.people, listener.complete(about_others, said))
        history = (
            _SimpleHistory(self.score.weight)
            if self.attention == "simple"
            else _MatchingHistory(in_time_order(self.score(u), order).split(sizes, 1))
        )
        attends = attending[order].unsqueeze(2).split(sizes, 1)
        seats = clock.seats.repeat(2, 1).unsqueeze(2).expand(-1, -1, size).split(sizes, 1)

        g = c = u.new_zeros(self.directions, sizes[0], size)
        everyone = u.new_zeros(2 * self.directions, clock.people[0], size)
        spoken: list[Tensor] = []
        for step, (rows, people, seat) in enumerate(zip(sizes, clock.people, seats, strict=True)):
            g, everyone = running(g, rows), running(everyone, people)
            if step:
                c = history.attend(step, g)
                c = c * attends[step] if self.context_mask == "attention" else c
            own = everyone.gather(1, seat)
            g = gru_step(g_input(torch.cat(own.chunk(2), dim=2)), g_state(g), g)
            own = gru_step(s_input(torch.cat([c, c])), s_state(own), own)
            heard = l_input(own).index_select(1, clock.dialogue_of[:people])
            everyone = gru_step(heard, l_state(everyone), everyone).scatter(1, seat, own)
            g, everyone = self._drop(g), self._drop(everyone)
            spoken.append(own)
        if len(sizes) <= 2 and torch.is_grad_enabled():
            # Dialogues this short leave some weights unread, and DDP wants a gradient for each.
            unread = (g, everyone, *self.score.parameters())
            spoken[0] = spoken[0] + 0 * sum(each.sum() for each in unread)
        return torch.cat(spoken, dim=1)

    def _intents(self, knowledge: Tensor, q: Tensor, clock: _Clock) -> Tensor:
        cells, sizes = self.intent, clock.sizes
        inputs = baddbmm(cells.complete(knowledge), q, cells.computed_weight)
        from_state = cells.state_gates(sizes)
        seats = clock.seats.unsqueeze(2).expand(-1, -1, cells.size).split(sizes, 1)
        everyone, intents = q.new_zeros(self.directions, clock.people[0], cells.size), []
        for from_input, seat in zip(inputs.split(sizes, 1), seats, strict=True):
            own = everyone.gather(1, seat)
            intents.append(gru_step(from_input, from_state(own), own))
            everyone = self._drop(everyone.scatter(1, seat, intents[-1]))
        return torch.cat(intents, dim=1)

    def _emotions(self, u: Tensor, states: Tensor, clock: _Clock) -> Tensor:
        cells, sizes = self.emotion, clock.sizes
        inputs = baddbmm(cells.known_gates(clock.order, u), states, cells.computed_weight)
        from_state = cells.state_gates(sizes)
        e, emotions = u.new_zeros(self.directions, sizes[0], cells.size), []
        for from_input, rows in zip(inputs.split(sizes, 1), sizes, strict=True):
            e = running(e, rows)
            e = self._drop(gru_step(from_input, from_state(e), e))
            emotions.append(e)
        return torch.cat(emotions, dim=1)

    def _drop(self, state: Tensor) -> Tensor:
        return self.recurrent_dropout(state) if self.training else state

    def _attend_to_all(self, queries: Tensor, m: Tensor, dialogues: Packing) -> Tensor:
        blocks = []
        padded = zip(dialogues.pad(queries), dialogues.pad(m), dialogues.masks, strict=True)
        for query, keys, real in padded:
            weights = (query @ keys.mT).tanh().exp()
            weights = weights if real is None else weights * real.unsqueeze(1)
            weights = weights if self.directions == 2 else weights.tril()
            blocks.append(weights / weights.sum(2, keepdim=True) @ keys)
        return dialogues.unpad(blocks)


class _Clock:
    """Who is still talking at each step. Dialogues, and their people, lie longest first.

    Attributes:
        sizes, people: The dialogues running at each step, and the people in them.
        order, places: [D, N] The turn at each place in time order, and the inverse.
        seats: [D, N] The speaker of each of those turns, among all people.
        dialogue_of: [people]
    """

    def __init__(self, turns: Turns, directions: int) -> None:
        self.dialogues = dialogues = Packing(turns.turn_count, turns.text.device)
        steps = Steps(dialogues)
        self.order, self.places = steps.rows[:directions], steps.places[:directions]
        longest_first = np.argsort(-dialogues.lengths, kind="stable")
        counts = turns.speaker_count.numpy()[longest_first]
        self.sizes: list[int] = steps.sizes.tolist()
        self.people: list[int] = counts.cumsum()[steps.sizes - 1].tolist()
        self.dialogue_of = dialogues.to_device(np.repeat(np.arange(len(counts)), counts))
        first_seat = (counts.cumsum() - counts)[np.argsort(longest_first)]
        self.seats = (dialogues.to_device(dialogues.repeat(first_seat)) + turns.speaker)[self.order]


class _SimpleHistory:
    """Scores w·g_j never change, so the softmax is a running mean and no history is kept."""

    def __init__(self, weight: Tensor) -> None:
        self.weight = weight.unsqueeze(2)

    def attend(self, step: int, latest: Tensor) -> Tensor:
        score = torch.bmm(latest, self.weight)
        if step == 1:
            self.mean, self.log_total = latest, score
        else:
            rows = latest.size(1)
            self.log_total = torch.logaddexp(running(self.log_total, rows), score)
            self.mean = torch.lerp(running(self.mean, rows), latest, (score - self.log_total).exp())
        return self.mean


class _MatchingHistory:
    """Scores tanh((W u_t + b)·g_j), given each step's W u_t + b."""

    def __init__(self, queries: tuple[Tensor, ...]) -> None:
        self.queries = queries

    def attend(self, step: int, latest: Tensor) -> Tensor:
        latest = latest.unsqueeze(2)
        if step == 1:
            self.states = latest
        else:
            self.states = torch.cat([running(self.states, latest.size(1)), latest], dim=2)
        scores = (self.queries[step].unsqueeze(2) @ self.states.mT).tanh()
        return (scores.softmax(3) @ self.states).squeeze(2)
