"""A generated dataset: which generator makes which picture, and the manifest of them all."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fundusgraph.core.errors import FormatError, listing
from fundusgraph.core.formats import GENERATOR
from fundusgraph.core.hashing import digest, short_digest
from fundusgraph.data.manifest import Manifest, Sample
from fundusgraph.study.dataset_specs import DatasetSpec, Generated, GeneratorSpec, Shard
from fundusgraph.study.layout import Layout


@dataclass(frozen=True)
class Picture:
    """One view to generate: its source `photograph`, its output `file` and its random `seed`."""

    photograph: Path
    file: Path
    seed: int


class Pictures:
    """The index of all the pictures in a generated dataset.

    A picture is named after its source's checksum, in a folder named after its generator's weights
    and base model. So a file that exists is up to date, whichever job or run has written it.
    """

    def __init__(self, layout: Layout, generated: Generated) -> None:
        self._generated, self.folder = generated, layout.generated(generated)
        self.source = Manifest.load(layout.manifest(generated.set.source.dataset))
        self.samples = self.source.samples
        if generated.probe:
            self.samples = shuffle_grades(self.samples, generated.set.seed)
        self._folders: dict[str, str] = {}
        for spec in generated.generators.values():
            record = GENERATOR.read(layout.generator(spec))
            version = short_digest([record["weights_sha256"], record["checksum"]])
            self._folders[spec.name] = f"{spec.name}-{version}"

    def files(self, sample: Sample) -> list[str]:
        """Return the paths of one eye's generated views, relative to `folder`."""
        generators = (self._generated.generator(v, sample.grade) for v in self._generated.views)
        file = f"{self.source.contents(sample)[0]}.png"
        return [f"{self._folders[spec.name]}/{file}" for spec in generators]

    def batches(self, shard: Shard) -> list[tuple[GeneratorSpec, list[Picture]]]:
        """Return the batches that one shard generates, each with its generator.

        Batches are formed before they are sharded, as a picture's last bit can depend on its batch.
        A shard takes neighbouring batches, and so loads few generators.
        """
        generated, size = self._generated, self._generated.set.sampling.batch_size
        wanted: dict[str, dict[str, Picture]] = defaultdict(dict)
        for sample in self.samples:
            photograph, content = self._photograph(sample), self.source.contents(sample)[0]
            for view, file in zip(generated.views, self.files(sample), strict=True):
                seed = int(short_digest([generated.set.seed, content, view]), 16)
                name = generated.generator(view, sample.grade).name
                wanted[name][file] = Picture(photograph, self.folder / file, seed)
        batches = []
        for spec in generated.generators.values():
            pictures = [picture for _, picture in sorted(wanted[spec.name].items())]
            batches += [(spec, pictures[n : n + size]) for n in range(0, len(pictures), size)]
        shards = generated.set.sampling.shards
        return [b for n, b in enumerate(batches) if n * shards // len(batches) == shard.index]

    def remove_superseded(self) -> None:
        """Delete the pictures of generators that have since been trained again."""
        for folder in self.folder.glob("v[0-9]*-*"):
            if folder.name not in self._folders.values():
                shutil.rmtree(folder, ignore_errors=True)

    def manifest(self, threads: int = 1) -> Manifest:
        """Build the manifest.

        It has the source's eyes, patients and duplicates, and so its splits.
        """
        views = {sample.id: self.files(sample) for sample in self.samples}
        files = sorted({file for paths in views.values() for file in paths})
        paths = (self.folder / file for file in files)
        if missing := [str(path) for path in paths if not path.exists()]:
            raise FormatError(
                f"{len(missing):,} pictures have not been generated. Run the workflow, which "
                f"generates them:{listing(missing, 3)}"
            )
        made = [replace(sample, images=tuple(views[sample.id])) for sample in self.samples]
        checksums = dict(Manifest(self.folder, made).with_checksums(threads).checksums)
        for sample in () if self._generated.probe else self.samples:
            real = str(self._photograph(sample).absolute())
            views[sample.id].insert(0, real)
            checksums[real] = self.source.checksums[sample.images[0] or ""]
        samples = [replace(sample, images=tuple(views[sample.id])) for sample in self.samples]
        return Manifest(self.folder, samples, checksums=checksums, copies=self.source.copies)

    def _photograph(self, sample: Sample) -> Path:
        """Return the path of the real photograph that an eye's views are generated from."""
        assert sample.images[0]  # An eye without a photograph is in no manifest.
        return self.source.root / sample.images[0]


def shuffle_grades(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """Permute the grades among the eyes of each subset, for the probe of label leakage."""
    subsets = defaultdict(list)
    for sample in samples:
        subsets[sample.subset].append(sample)
    grades: dict[str, int] = {}
    for members in subsets.values():
        order = sorted(members, key=lambda sample: digest(["probe", seed, sample.id]))
        grades.update(zip((s.id for s in order), sorted(s.grade for s in members), strict=True))
    return [replace(sample, grade=grades[sample.id]) for sample in samples]


def assemble(layout: Layout, dataset: DatasetSpec, threads: int = 1) -> None:
    """Write the manifest of a generated dataset, whose pictures must all exist."""
    assert dataset.generated
    Pictures(layout, dataset.generated).manifest(threads).save(layout.manifest(dataset))
