import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from turngraph.cli import main

ROOT = Path(__file__).parents[3]
TABLE = """\
dialogue_id,speaker,text,act,split
1,Ann,Hello there,[bold]greet,train
1,Bo,Hi,:smile:,train
2,Ann,Adiós,despedida ☺,train
3,Ann,Hello there,[bold]greet,test
3,Bo,Hi,,test
"""


@pytest.fixture
def chats(tmp_path):
    path = tmp_path / "chats.csv"
    path.write_text(TABLE, encoding="utf-8")
    return path


def run(*arguments, flags=(), **environment):
    return subprocess.run(
        [sys.executable, *flags, ROOT / "train.py", *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )


def test_inspect_shows_counts_labels_as_text_and_repeats(chats, capsys):
    main(["inspect", str(chats)])
    shown = capsys.readouterr().out
    assert re.search(r"dialogues +2 +1 +3", shown)
    assert re.search(r"\[bold\]greet +1 +33\.3% +1 +100\.0%", shown)
    assert ":smile:" in shown
    assert "1 of test's dialogues also occur in train" in shown


def test_inspect_finds_dailydialogs_overlap(shared, capsys):
    main(["inspect", str(shared / "data/dailydialog/official"), "--corpus", "dailydialog"])
    shown = capsys.readouterr().out
    assert "93 of test's dialogues also occur in train" in shown
    assert "69 of val's dialogues also occur in train" in shown


def test_convert_is_the_same_under_any_hash_seed(chats, tmp_path):
    written = []
    for seed in "12":
        run("convert", chats, "--output", tmp_path / seed, PYTHONHASHSEED=seed)
        written.append({path.name: path.read_bytes() for path in (tmp_path / seed).iterdir()})
    assert written[0] == written[1]
    assert json.loads(written[0]["test.jsonl"]) == {
        "id": "3",
        "turns": [
            {"speaker": "Ann", "text": "Hello there", "labels": {"act": "[bold]greet"}},
            {"speaker": "Bo", "text": "Hi"},
        ],
    }


@pytest.mark.parametrize("command", ["inspect", "convert"])
def test_no_heavy_library_is_imported(chats, tmp_path, command):
    output = ["--output", tmp_path / "out"] if command == "convert" else []
    imports = run(command, chats, *output, flags=["-X", "importtime"]).stderr
    assert " msgspec\n" in imports
    assert not re.search(r"\| +(torch|numpy|pytorch_lightning|transformers)\n", imports)


def test_a_terminal_without_unicode_still_gets_the_report(chats):
    assert "despedida" in run("inspect", chats, PYTHONIOENCODING="ascii").stdout


def test_convert_does_not_overwrite_the_users_files(chats, tmp_path, capsys):
    (tmp_path / "train.jsonl").write_text("mine")
    with pytest.raises(SystemExit):
        main(["convert", str(chats), "--output", str(tmp_path)])
    assert "would be lost" in capsys.readouterr().err
    assert (tmp_path / "train.jsonl").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--corpus", "meldd"], "Did you mean 'meld'"),
        (["--labels", "[acts]"], "Did you mean 'act'"),
        (["--columns", "text"], "ROLE=NAME"),
        (["--columns", "speaker=speakr"], "Did you mean 'speaker'"),
        (["--encoding", "nope"], "not an encoding"),
    ],
)
def test_mistakes_get_one_line(chats, capsys, options, message):
    with pytest.raises(SystemExit):
        main(["inspect", str(chats), *options])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
