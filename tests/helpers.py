"""Small studies, datasets and pictures for the tests. Imports no torch."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
import yaml
from PIL import Image

from fundusgraph.cli import main
from fundusgraph.data.phantom.anatomy import grow_eye
from fundusgraph.data.phantom.camera import photograph
from fundusgraph.study.dataset_specs import ICDR
from fundusgraph.study.documents import merge
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings

REPOSITORY = Path(__file__).parents[1]
TINY_BACKBONE = {
    "name": "resnet10t",
    "weights": "random",
    "options": {"channels": [8, 8, 16, 16], "stem_width": 8},
}
TINY_STUDY = {
    "splits": 2,
    "compute": {"runs_per_job": 20, "threads": 1, "device": "cpu", "precision": "float32"},
    "datasets": {"phantom": {"phantom": {"train_patients": 16, "test_patients": 8, "size": 64}}},
    "models": {"mvgfdr": {"settings": {"nodes": 8, "reconstructor_width": 8}}},
    "recipes": {
        "default": {
            "backbone": TINY_BACKBONE,
            "preparation": {"size": 32},
            "epochs": 2,
            "batch_size": 8,
        }
    },
    "tables": {
        "main": {
            "dataset": "phantom",
            "rows": ["single_view", "mvgfdr"],
            "columns": ["accuracy", "qwk"],
        }
    },
    "figures": {"map": {"kind": "tsne", "dataset": "phantom", "rows": ["mvgfdr"]}},
}
TINY_TRANSFORMER = {
    "name": "vit_tiny_patch16_224",
    "weights": "random",
    "options": {"patch_size": 8, "embed_dim": 16, "depth": 3, "num_heads": 2},
}
# An entry for a study's `models`.
TINY_PATCH_GRADER = {
    "settings": {"layers": [1, 2], "heads": 2, "width": 8},
    "method_recipe": {"backbone": TINY_TRANSFORMER, "preparation": {"size": 64}, "epochs": 2},
}
_TINY_SEGMENTER = {
    "widths": [8, 8],
    "samples": 16,
    "recipe": {"backbone": TINY_BACKBONE, "preparation": {"size": 64}, "epochs": 2},
}
# Laid over the tiny study. Only the lesion segmenter trains long enough to find anything.
LESION_STUDY = {
    "splits": 1,
    "datasets": {
        "lesion_phantom": {"phantom": {"train_patients": 10, "test_patients": 5, "size": 64}}
    },
    "segmenters": {
        "default": {
            "datasets": ["lesion_phantom"],
            "optional_datasets": [],
            "least_peak": None,
            "lesions": merge(
                _TINY_SEGMENTER, {"patch": 32, "samples": 400, "recipe": {"learning_rate": 0.03}}
            ),
            "disc": _TINY_SEGMENTER,
            "fovea": {**_TINY_SEGMENTER, "encoder_of_disc": True},
        }
    },
    "models": {"paragraph": {"settings": {"width": 8, "heads": 2}}},
    "tables": {"main": {"dataset": "lesion_phantom", "rows": ["paragraph"]}},
    "figures": {
        "map": None,
        **{
            kind: {"kind": kind, "dataset": "lesion_phantom", "rows": ["paragraph"], **more}
            for kind, more in (
                ("faithfulness", {"lesions": "annotated"}),
                ("degradation", {}),
                ("attribution", {}),
            )
        },
    },
}
LESION_STAGES = (
    "manifest",
    "split",
    "cache",
    "segmenter",
    "score",
    "findings",
    "train",
    "predict",
    "explain",
)


def _phantoms(views, train, test, seed):
    return {
        "reader": "phantom",
        "views": views,
        "grades": list(ICDR),
        "phantom": {"train_patients": train, "test_patients": test, "size": 48, "seed": seed},
        "split": {"train_on": ["train"], "test_on": ["test"]},
    }


# Laid over the tiny study. The generators learn from two views: one a grade, and one label-free.
GENERATION_STUDY = {
    "splits": 1,
    "datasets": {
        "teacher": _phantoms(2, 20, 3, seed=5),
        "source": _phantoms(1, 40, 25, seed=6),
        "graded": {"generated": {"protocol": "by_grade"}},
        "free": {"generated": {"protocol": "label_free"}},
        "probe": {"generated": {"protocol": "by_grade", "probe": True}},
    },
    "generators": {
        "default": {
            "base": "tiny",
            "teacher": "teacher",
            "source": "source",
            "size": 32,
            "pretraining": {"autoencoder_steps": 60, "steps": 10},
            "tuning": {"steps": 2, "batch_size": 2, "optimiser": "adamw", "learning_rate": 0.01},
            "sampling": {"strength": 0.2, "steps": 5, "guidance": 1, "batch_size": 16, "shards": 2},
        }
    },
    "tables": {
        "main": {
            "dataset": "graded",
            "rows": ["view_concat"],
            "beside": [{"dataset": "free", "heading": "Control <&>"}, {"dataset": "probe"}],
        }
    },
    "figures": {
        "map": None,
        "views": {"kind": "views", "dataset": "teacher", "beside": ["graded"]},
    },
}
GENERATION_STAGES = ("manifest", "base", "generator", "generate", "assemble")
DEEPDRID_HEADER = (
    "patient_id,image_id,image_path,Overall quality,left_eye_DR_Level,right_eye_DR_Level,"
    "patient_DR_Level,Clarity,Field definition,Artifact"
)


@dataclass
class Project:
    """A working folder with the study file tiny.yaml."""

    folder: Path

    def write_study(self, **changes):
        document = merge(TINY_STUDY, changes)
        (self.folder / "tiny.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        return self

    def write_lesion_study(self, **changes):
        return self.write_study(**merge(LESION_STUDY, changes))

    def write_generation_study(self, generators=None, **changes):
        return self.write_study(
            **merge(GENERATION_STUDY, {"generators": {"default": generators or {}}}, changes)
        )

    def run(self, *stages):
        """Run each stage as a command, in this process, and return the exit statuses."""
        return [main([stage, *self.options, "--threads=1"]) for stage in stages]

    @property
    def settings(self):
        names = {"study": "tiny.yaml", "results": "results", "data_root": "data"}
        return {key: str(self.folder / name) for key, name in names.items()}

    @property
    def options(self):
        return Settings.load(self.settings).as_arguments()

    @property
    def output(self):
        return self.folder / "results/tiny"

    def study(self, **settings):
        return load_study(Settings.load({**self.settings, **settings}))

    def snakemake(self, *settings, flags=(), snakefile=REPOSITORY / "Snakefile", path=()):
        """Run the workflow on the study. `path` goes first among the folders of imports."""
        command = [sys.executable, "-m", "snakemake", "--snakefile", snakefile, "--cores", "2"]
        return subprocess.run(
            [*command, *flags, "--config", "study=tiny.yaml", *settings],
            cwd=self.folder,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )

    def planned(self, *settings, flags=()):
        """The number of jobs of each rule in a dry run."""
        result = self.snakemake(*settings, flags=["--dry-run", *flags])
        assert result.returncode == 0, result.stdout
        counts = re.findall(r"^(\w+) +(\d+)$", result.stdout, re.MULTILINE)
        return {rule: int(count) for rule, count in counts if rule not in ("all", "total")}

    def times(self, pattern):
        """The modification time of each result that matches the pattern."""
        return {path: path.stat().st_mtime_ns for path in self.output.glob(pattern)}


def fundus(size=(200, 160), centre=(100, 80), radii=(70, 70), surround=0, colour=(190, 90, 40)):
    """Draw an elliptical field of one colour."""
    y, x = np.mgrid[: size[1], : size[0]] + 0.5
    inside = np.hypot((x - centre[0]) / radii[0], (y - centre[1]) / radii[1]) <= 1
    return np.where(inside[..., None], colour, surround).astype(np.uint8)


def drawn_eye(seed=0, size=128, grade=None):
    """Draw one phantom photograph."""
    rng = np.random.default_rng(seed)
    eye = grow_eye(rng, seed % 5 if grade is None else grade, 1, bool(seed % 2))
    return photograph(eye, 0, size, rng).pixels


def write_deepdrid(folder, training, validation):
    """A miniature of the publisher's layout. Each subset maps a patient to two grades."""
    for subset, patients in (("training", training), ("validation", validation)):
        name = f"regular-fundus-{subset}"
        root = folder / "regular_fundus_images" / name
        lines = [DEEPDRID_HEADER]
        for patient, grades in patients.items():
            (root / f"Images/{patient}").mkdir(parents=True)
            for number, view in enumerate(("l1", "l2", "r1", "r2")):
                stem = f"{patient}_{view}"
                colour = (120 + 5 * (patient % 25), 40 + 20 * number, 30)
                Image.fromarray(fundus(colour=colour)).save(root / f"Images/{patient}/{stem}.jpg")
                levels = f"{grades[0]}," if view[0] == "l" else f",{grades[1]}"
                path = f"\\{name}\\{patient}\\{stem}.jpg"
                lines.append(f"{patient},{stem},{path},1,{levels},{max(grades)},8,8,0")
        (root / f"{name}.csv").write_text("\n".join(lines) + "\n")
    return folder


def write_dicom(path, values, colours, bits=8, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.OphthalmicPhotography8BitImageStorage
    data.set_pixel_data(values, colours, bits)
    data.update(tags)
    data.save_as(path, enforce_file_format=True)
    return path
