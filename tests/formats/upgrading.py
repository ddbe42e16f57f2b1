"""The upgrade step of CHANGELOG.md, applied to a stored sample as its user would."""

import re
import shutil
from pathlib import Path

import yaml

from fundusgraph.study.documents import merge, read_yaml
from tests.helpers import REPOSITORY


def upgraded_copy(sample, folder):
    """Copy the sample, with its study asking for the models' first versions."""
    shutil.copytree(Path(__file__).parent / sample, folder)
    step = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "CHANGELOG.md").read_text(), re.S)[0]
    study = merge({"models": yaml.safe_load(step)["models"]}, read_yaml(folder / "sample.yaml"))
    (folder / "sample.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return folder
