"""Stand-ins for the SLURM commands that Snakemake's executor plugin calls.

`sbatch` records a job's flags, runs it, and returns when it has ended. No limit is enforced.
scripts/demo-on-slurm tries the rest on real SLURM, which needs root and takes minutes.
"""

import json
import os
import shlex
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ACCOUNT = "lab"


@dataclass(frozen=True)
class Scheduler:
    folder: Path

    def install(self, timeouts: int = 0) -> Path:
        """Write the commands, and return their folder. The first `timeouts` jobs never start."""
        call = shlex.join([sys.executable, str(Path(__file__).resolve()), str(self.folder)])
        scripts = {
            "sbatch": f'exec {call} sbatch {timeouts} "$@"',
            "sacct": f'exec {call} sacct "$@"',
            "srun": 'while [ "${1#-}" != "$1" ]; do shift; done\nexec "$@"',
            "sacctmgr": f"echo {ACCOUNT}",
            "scontrol": "echo MaxArraySize = 1001",
            "sinfo": "echo 'cpu*'",
            "squeue": "",
            "scancel": "",
        }
        self.folder.mkdir(parents=True)
        for name, script in scripts.items():
            (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (self.folder / name).chmod(0o755)
        return self.folder

    @property
    def jobs(self) -> list[dict[str, Any]]:
        """The flags of each job that has ended, with its `id` and `state`."""
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("*.json"))]

    def sbatch(self, timeouts: str, *arguments: str) -> None:
        number = len(self.jobs) + 1
        job = {**_flags(arguments), "id": str(number), "state": "TIMEOUT"}
        if number > int(timeouts):
            with Path(job["output"].replace("%j", job["id"])).open("w") as log:
                environment = {**os.environ, "SLURM_JOB_ID": job["id"]}
                failed = subprocess.call(
                    job["wrap"], shell=True, env=environment, stdout=log, stderr=log
                )
            job["state"] = "FAILED" if failed else "COMPLETED"
        (self.folder / f"{number}.json").write_text(json.dumps(job))
        print(number)

    def sacct(self, *arguments: str) -> None:
        for job in self.jobs:
            if "--name" in arguments:
                print(f"{job['id']}|{job['state']}")
            elif "--format=State,Timelimit" in arguments and arguments[-1] == job["id"]:
                print(f"{job['state']}|{job['time'] // 60:02}:{job['time'] % 60:02}:00")


def _flags(arguments: Sequence[str]) -> dict[str, Any]:
    parser = ArgumentParser("sbatch", allow_abbrev=False)
    parser.add_argument("--requeue", action="store_true")
    for names in (["--output"], ["--wrap"], ["-A", "--account"], ["-p", "--partition"]):
        parser.add_argument(*names)
    for names in (["--gpus"], ["--mem"], ["--cpus-per-task"], ["-t", "--time"]):
        parser.add_argument(*names, type=int)
    return vars(parser.parse_known_args(arguments)[0])


if __name__ == "__main__":
    folder, command, *rest = sys.argv[1:]
    getattr(Scheduler(Path(folder)), command)(*rest)
