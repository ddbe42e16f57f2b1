"""The shipped split protocols, on manifests with the published counts."""

from collections import Counter, defaultdict
from pathlib import Path

import pytest

from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.data.splits import draw_split
from fundusgraph.study.catalogue import Catalogue
from tests.helpers import REPOSITORY


def split_of(name, protocol, eyes_each=1):
    catalogue = Catalogue(REPOSITORY / "config", {"protocol": protocol}, Path("study.yaml"))
    published = catalogue.dataset(name, "").published or {"train": [3320, 680]}
    eyes = [
        (s, g) for s, counts in published.items() for g, n in enumerate(counts) for _ in range(n)
    ]
    samples = [
        Sample(str(n), f"{subset}{n // eyes_each}", subset, grade, (str(n),))
        for n, (subset, grade) in enumerate(eyes)
    ]
    return samples, draw_split(Manifest(Path(), samples), catalogue.protocol(name), 1).parts


@pytest.mark.parametrize(
    ("name", "protocol", "sizes"),
    [
        ("mfiddr", "paper", {"train": 6462, "test": 2151}),
        ("mfiddr", "ours", {"train": 5170, "validation": 1292, "test": 2151}),
        ("drtid", "paper", {"train": 1000, "test": 550}),
        ("ddr", "paper", {"train": 7010, "unused": 1753, "test": 3759}),
        ("ddr", "ours", {"train": 7010, "validation": 1753, "test": 3759}),
        ("messidor2", "paper", {"train": 1395, "test": 349}),
        ("aptos", "paper", {"train": 2930, "test": 732}),
        ("idrid", "ours", {"train": 330, "validation": 83, "test": 103}),
        ("chexpert", "ours", {"train": 3000, "validation": 500, "test": 500}),
    ],
)
def test_the_parts_have_the_protocols_sizes(name, protocol, sizes):
    assert Counter(split_of(name, protocol)[1].values()) == pytest.approx(sizes, abs=1)


@pytest.mark.parametrize(("protocol", "share"), [("ours", 0), ("paper", 2 * 0.2 * 0.8)])
def test_only_the_papers_protocol_parts_messidor2s_fellow_eyes(protocol, share):
    samples, parts = split_of("messidor2", protocol, eyes_each=2)
    sides = defaultdict(set)
    for sample in samples:
        sides[sample.patient].add(parts[sample.id])
    parted = sum(len(seen) > 1 for seen in sides.values()) / len(sides)
    assert parted == pytest.approx(share, rel=0.2)


def test_a_studys_own_split_outranks_the_papers():
    study = {"protocol": "paper", "datasets": {"messidor2": {"split": {"by": "patient"}}}}
    protocol = Catalogue(REPOSITORY / "config", study, Path("study.yaml")).protocol("messidor2")
    assert (protocol.by, protocol.validation_fraction) == ("patient", 0)
