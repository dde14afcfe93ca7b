from datamodules import corpora
from datamodules.custom import CustomDataModule
from datamodules.readers import CORPORA


def test_every_corpus_has_a_datamodule():
    names = {module.corpus_name for module in corpora.PublishedDataModule.__subclasses__()}
    assert names | {"custom"} == set(CORPORA)


def test_the_sample_needs_no_path():
    data = corpora.SampleDataModule(tasks=["sentiment"])
    assert list(data.corpus.splits) == ["train", "val", "test"]
    assert [task.labels for task in data.schema.tasks] == [("negative", "neutral", "positive")]


def test_options_reach_the_reader(tmp_path):
    path = tmp_path / "chats.csv"
    path.write_bytes("Ticket,text,mood,topic\n1,Café,good,a\n2,Tea,bad,b\n".encode("cp1252"))
    data = CustomDataModule(
        str(path),
        labels=["mood"],
        columns={"dialogue_id": "Ticket"},
        encoding="cp1252",
        default_split="test",
    )
    assert [task.name for task in data.schema.tasks] == ["mood"]
    assert [dialogue.turns[0].text for dialogue in data.dialogues("test")] == ["Café", "Tea"]
