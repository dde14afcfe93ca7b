import shutil
from pathlib import Path

import pytest
import torch
import transformers

from graphs.errors import TurngraphError
from graphs.feature_graph import RELATIONS
from lightning_modules.knowledge import make_knowledge
from lightning_modules.knowledge.atomic import AtomicKnowledge, read_atomic
from tests.ckcl_samples import write_atomic

CPU = torch.device("cpu")
TEXTS = ["It broke. I am so sorry!", "Thanks", "", "word " * 600]


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def names(tmp_path, tiny_encoder):
    bart = shutil.copytree(tiny_encoder("bert"), tmp_path / "bart")
    transformers.AutoTokenizer.from_pretrained(bart, pad_token="[PAD]").save_pretrained(bart)
    sizes = {
        f"{side}_{part}": 2
        for side in ("encoder", "decoder")
        for part in ("layers", "attention_heads", "ffn_dim")
    }
    config = transformers.BartConfig(vocab_size=200, d_model=16, init_std=0.5, **sizes)
    transformers.BartForConditionalGeneration(config).save_pretrained(bart)
    return {"atomic": write_atomic(tmp_path / "atomic"), "seq2seq": str(bart)}


@pytest.mark.parametrize(
    ("kind", "control"),
    [("atomic", "none"), ("seq2seq", "none"), ("atomic", "shuffled"), ("seq2seq", "zeroed")],
)
def test_a_saved_source_needs_nothing_else(names, kind, control, tiny_encoder, tmp_path, device):
    source = make_knowledge(names[kind], tiny_encoder("bert"), control)
    source.fit(TEXTS)
    vectors = source.infer(TEXTS, device)
    assert vectors.shape == (len(TEXTS), len(RELATIONS), source.width)
    assert vectors.any() == (control != "zeroed")
    source.save(tmp_path / "saved")
    shutil.rmtree(names[kind])
    restored = make_knowledge(str(tmp_path / "saved"), "gone", control)
    torch.testing.assert_close(restored.infer(TEXTS, device), vectors)


def test_shuffled_knowledge_is_real_knowledge_of_other_turns(names, tiny_encoder):
    texts = [f"turn {number}" for number in range(30)]
    real, shuffled = (
        make_knowledge(names["seq2seq"], "", control) for control in ("none", "shuffled")
    )
    shuffled.fit(texts)
    ours, theirs = (each.infer(texts, CPU).flatten(1) for each in (shuffled, real))
    gaps, donors = (ours[:, None] - theirs).abs().amax(2).min(1)
    assert gaps.max() < 1e-3
    assert (donors == torch.arange(30)).sum() < 5


def assert_is_first_decoder_state(name):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    states = [
        model.generate(
            tokenizer(f"{sentence} xReact [GEN]", return_tensors="pt").input_ids,
            max_new_tokens=1,
            return_dict_in_generate=True,
            output_hidden_states=True,
        ).decoder_hidden_states[0][-1][0, 0]
        for sentence in ("It broke.", "I am so sorry!")
    ]
    ours = make_knowledge(name, "").infer(TEXTS[:2], CPU)[0, RELATIONS.index("xReact")]
    torch.testing.assert_close(ours, sum(states) / 2, atol=1e-4, rtol=1e-4)


def test_seq2seq_gives_the_state_from_which_generation_starts(names):
    assert_is_first_decoder_state(names["seq2seq"])


def test_so_does_flan_t5(shared):
    assert_is_first_decoder_state("google/flan-t5-small")


def test_a_turn_gets_the_inferences_of_the_event_that_it_resembles(names, shared):
    source = make_knowledge(names["atomic"], "sentence-transformers/all-MiniLM-L6-v2")
    found = source.infer(["I smashed it", "Thank you!", "Where is my package?"], CPU)
    by_event = source.index()["inferences"].flatten(1)
    assert torch.cdist(found.flatten(1), by_event).argmin(1).tolist() == [0, 1, 2]


def test_the_index_is_made_once_for_each_content(names, tiny_encoder, tmp_path, monkeypatch):
    made, make_index = [], AtomicKnowledge._make_index
    monkeypatch.setattr(
        AtomicKnowledge, "_make_index", lambda self: made.append(1) or make_index(self)
    )

    def indexes_made():
        source = make_knowledge("atomic", tiny_encoder("bert"))
        source.prepare(tmp_path / "cache", download=lambda name: Path(names[name]))
        source.infer(TEXTS, CPU)
        return len(made)

    assert indexes_made() == indexes_made() == 1
    file = Path(names["atomic"], "events.csv")
    file.write_text(file.read_text().replace("bored", "eager"))
    assert indexes_made() == 2


def test_the_published_files_are_read_whole(shared):
    triples = read_atomic(sorted((shared / "knowledge/atomic").glob("*.csv")))
    # 57,184 as written; a few hundred differ only in case or punctuation.
    assert 55_000 < len(triples) <= 57_184
    assert ("someone plays a something in the war", "xReact", "tired") in triples


def test_bad_knowledge_is_refused(names, tiny_encoder, tmp_path):
    bert = tiny_encoder("bert")
    (tmp_path / "other.csv").write_text("event,xIntent\nPersonX runs,fast\n")
    with pytest.raises(TurngraphError, match="row 2: not ATOMIC's format"):
        make_knowledge(str(tmp_path / "other.csv"), bert).infer(TEXTS, CPU)
    with pytest.raises(TurngraphError, match="no sequence-to-sequence model"):
        make_knowledge(bert, bert)
    with pytest.raises(TurngraphError, match="takes a sentence encoder"):
        make_knowledge(names["atomic"], "bilstm")
