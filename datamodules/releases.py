"""Where each corpus is published, and on what terms."""

# ruff: noqa: E501 (a hash stays on the line of its file)

from typing import NamedTuple

GITHUB = "https://raw.githubusercontent.com"
CAMBRIDGE = "https://www.repository.cam.ac.uk/bitstream/handle/1810"


class Release(NamedTuple):
    """The address of a folder, and its files with their SHA-256 where that is known."""

    url: str
    files: dict[str, str | None]


LICENCES = {
    "atomic": "CC BY 4.0 (Sap et al., AAAI 2019)",
    "dailydialog": "CC BY-NC-SA 4.0",
    "dialogre": "non-commercial research only",
    "docred": "MIT; the text is from Wikipedia",
    "emorynlp": "Apache-2.0; the text is from the TV series Friends",
    "iemocap": "USC's own agreement; do not redistribute",
    "mastodon": "GPL-3.0",
    "meld": "GPL-3.0; the text is from the TV series Friends",
    "multiwoz": "MIT",
}

ON_REQUEST = {
    "iemocap": "IEMOCAP is given out on request and is never downloaded. Ask for it at "
    "https://sail.usc.edu/iemocap/, then give its folder as --data.path."
}

# Editions by corpus. The first is the default.
RELEASES = {
    # Not dialogues, but CKCL's knowledge: the dev and test parts of ATOMIC v4.
    "atomic": {
        "v4": Release(
            f"{GITHUB}/declare-lab/conv-emotion/6128ca20e9c7/COSMIC/feature-extraction/comet/data/atomic",
            {
                "v4_atomic_dev.csv": "234eb75e7f4a0bfd33be01ecc0ea33727735dac678c60ce48647a36b0eaba911",
                "v4_atomic_tst.csv": "2735a1dd66aa629984d8aa6de50c0cee95031e48bbe263c5208c606c89031d04",
            },
        ),
    },
    "dailydialog": {
        "official": Release("http://yanran.li/files", {"ijcnlp_dailydialog.zip": None}),
    },
    "dialogre": {
        "v2": Release(
            f"{GITHUB}/nlpdata/dialogre/b23e6cd7d811/data_v2/en/data",
            {
                "train.json": "94b5799642107f9afecc5c46655d6d9612f41969893deff291b15a66298c08a0",
                "dev.json": "3e0036a1853f33dd8fab1f008ff3c3b351f0b53e9084a6f6bce7b4c95d0f0472",
                "test.json": "180e766323d2b5ae4763c77b2db280eeb49c909ab48c7393fbc309b7890061af",
            },
        ),
        "v1": Release(
            f"{GITHUB}/nlpdata/dialogre/b23e6cd7d811/data",
            {
                "train.json": "4ddee624c9f241451c455a4c1eb1d7a97f916c8bec9cd10444c97c09f5902236",
                "dev.json": "12f783d1cecd3646a542709898eb8b7af4d14bbfe676cd402dadebb870718f5c",
                "test.json": "198402e8a6d2f4c7d05e41a41231a97ec0381aa7f7fceb1b3a42e786336eab89",
            },
        ),
        "v2-cn": Release(
            f"{GITHUB}/nlpdata/dialogre/b23e6cd7d811/data_v2/cn/data",
            {
                "train.json": "564977a745e7448654270655ae66c3bdee821f339176d146fb7c33ef56cbe015",
                "dev.json": "b8b58542ce86f043d1b658d87a03a442711116ca82ee657387ea618ab4a7726f",
                "test.json": "4cfdd763658dd6d0c9243814b3a51c192af8038f4ca7a86d95565bf3958f4acf",
            },
        ),
    },
    # The original DocRED is in a Google Drive folder, which only a browser can fetch.
    "docred": {
        "re-docred": Release(
            f"{GITHUB}/tonytan48/Re-DocRED/ccfb54f5ddf5/data",
            {
                "train_revised.json": None,
                "dev_revised.json": "051ee1d057204a5d08ef5502beacdadf191245b5eaf0e29ec2c607cf002c016f",
                "test_revised.json": "ea673b7ef91e16510d7eb88863d3903e47318dc5653ef361266f27ae3b84723c",
            },
        ),
    },
    "emorynlp": {
        "official": Release(
            f"{GITHUB}/emorynlp/emotion-detection/289b967a3455/json",
            {
                "emotion-detection-trn.json": None,
                "emotion-detection-dev.json": "177f0b8ae5442045ea60e6f7940e14b1a8c15c704201f01da1ba74943f99086e",
                "emotion-detection-tst.json": "2da84b0bffbc9da2f3b9de8016c2d3ae5478e6ccb26d473313368373b427dedc",
            },
        ),
    },
    "mastodon": {
        "original": Release(
            f"{GITHUB}/cerisara/DialogSentimentMastodon/a4d3c8a02866/corpus",
            {
                "datatrainJoint.txt": "549785afe70213804cea08a0b0e9901e51f70c8e3e61fe7eaf4d528df8e5bd75",
                "datatestJoint.txt": "a2eb6dc51e35b766ef29105d34946cea0504783204aa4f0456e8e73f4592eb0d",
            },
        ),
        "cogat": Release(
            f"{GITHUB}/RaleLee/Co-GAT/39e20e4380d5/dataset/mastodon",
            {
                "train.json": "f6826df1395059a481ebcd8a40dd72bd4b60f40bfca0b936f477f21af658e59c",
                "dev.json": "5f9563925d5c3f07323d9c074cf2af8867dd6e5ff34307fa1841d15a5dfc04d1",
                "test.json": "8d66506c1294d749ba60d7e5b0193dad35f82eeb87ed7c692d6013724a64ac32",
            },
        ),
    },
    "meld": {
        "official": Release(
            f"{GITHUB}/declare-lab/MELD/2d2011b409d3/data/MELD",
            {
                "train_sent_emo.csv": "d2fa2d6529cf03cac2989efec05c9b27d8fd2f4c8fc5974c7ae88aa537fa02db",
                "dev_sent_emo.csv": "2e89c6f8aa182d6f62f8c6331aece905ac7273ca4999660bfb5213e1d0370c1c",
                "test_sent_emo.csv": "8d37103938f7067600839fe29d5a114a6cd1bcdafb75bec101e06464c5006888",
            },
        ),
    },
    "multiwoz": {
        "2.1": Release(f"{CAMBRIDGE}/294507", {"MULTIWOZ2.1.zip": None}),
        "2.0": Release(f"{CAMBRIDGE}/280608", {"MULTIWOZ2.zip": None}),
        "2.4": Release(f"{GITHUB}/smartyfh/MultiWOZ2.4/main/data", {"MULTIWOZ2.4.zip": None}),
    },
}
