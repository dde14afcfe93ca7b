"""Small dialogues, encoders and strategies that many tests share."""

import string

import msgspec
from hypothesis import strategies as st

from graphs.dialogue import Dialogue, Relation, Turn
from graphs.schema import Schema, Task


def chat(name, *turns):
    return Dialogue(
        [Turn(text, who, labels={"act": act, "mood": mood}) for who, text, act, mood in turns], name
    )


CHATS = [
    chat(
        "kettle",
        ("Ann", "The kettle broke again!", "tell", "bad"),
        ("Bo", "Shall I send a new one?", "ask", "flat"),
        ("Ann", "Yes please, that would be lovely.", "tell", "good"),
        ("Cy", "Which colour?", "ask", "flat"),
        ("Ann", "Red.", "tell", "flat"),
    ),
    chat("late", ("Bo", "Why is it so late?", "ask", "bad"), ("Cy", "Snow.", "tell", "flat")),
    chat("thanks", ("Cy", "Thanks a lot, great work", "thank", "good")),
    chat(
        "bill",
        ("Ann", "Can you explain this awful bill?", "ask", "bad"),
        ("Bo", "It covers two months.", "tell", "flat"),
        ("Ann", "Fine, thank you.", "thank", "flat"),
    ),
]
TURN_TASKS = Schema(
    (
        Task("act", "turn", ("ask", "tell", "thank"), "accuracy"),
        Task("mood", "turn", ("bad", "flat", "good"), "weighted_f1", neutral="flat"),
    )
)

SCENES = [
    Dialogue(
        [
            Turn("Have you met my sister Dee?", "Ann"),
            Turn("Yes, Dee works at the mill.", "Bo"),
            Turn("Back to work, I am your boss.", "Ann"),
            Turn("Right away.", "Bo"),
        ],
        "mill",
        relations=[
            Relation("Ann", "Dee", ["sibling"], triggers={"sibling": "sister"}),
            Relation("Dee", "mill", ["works_at"], triggers={"works_at": "works at"}),
            Relation("Bo", "Ann", ["boss"], triggers={"boss": "boss"}),
            Relation("Bo", "Dee", []),
        ],
    ),
    Dialogue(
        [Turn("My brother Ed runs the shop, and me.", "Cy"), Turn("Poor you.", "Bo")],
        "shop",
        relations=[Relation("Cy", "Ed", ["sibling", "boss"]), Relation("Ed", "shop", ["works_at"])],
    ),
]
RELATION_TASK = Schema(
    (Task("relation", "relation", ("boss", "sibling", "works_at"), "f1", conversational=True),)
)

SMALL = {"embedding_size": 16, "hidden_size": 16}

words = st.sampled_from(["tea", "Ann", "late", "no", "the", "mill", "?", "é", "🙂", "[SEP]"])
turns = st.builds(
    Turn, st.lists(words, max_size=12).map(" ".join), st.sampled_from(["Ann", "Bo", "Cy", ""])
)
dialogues = st.builds(Dialogue, st.lists(turns, min_size=1, max_size=7))
lengths = st.lists(st.integers(1, 90), min_size=1, max_size=8)


def write_dialogues(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.Encoder().encode_lines(records))
    return path


def make_tiny_encoder(model_type, folder):
    """A random two-layer model of that architecture, with a vocabulary of characters."""
    import tokenizers
    import torch
    import transformers

    special = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
    characters = string.ascii_lowercase + string.digits + string.punctuation
    pieces = [*special, *characters, *(f"##{each}" for each in characters)]
    backend = tokenizers.Tokenizer(
        tokenizers.models.WordPiece({p: n for n, p in enumerate(pieces)}, unk_token="[UNK]")
    )
    backend.normalizer = tokenizers.normalizers.BertNormalizer()
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    single, pair = {
        "roberta": ("[CLS] $A [SEP]", "[CLS] $A [SEP] [SEP] $B [SEP]"),
        "xlnet": ("$A [SEP] [CLS]", "$A [SEP] $B [SEP] [CLS]"),
    }.get(model_type, ("[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]"))
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single, pair, [("[CLS]", 0), ("[SEP]", 2)]
    )
    backend.add_special_tokens(special)
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(folder)

    sizes = {
        "xlnet": {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 32},
        "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 32},
    }.get(
        model_type,
        {
            "hidden_size": 32,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "intermediate_size": 32,
        },
    )
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=len(pieces), pad_token_id=1, initializer_range=0.1, **sizes
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)
