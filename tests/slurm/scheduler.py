"""Stand-ins for the SLURM commands that Snakemake's executor plugin calls.

    python scheduler.py FOLDER install    # Then put FOLDER/bin first on PATH.
    python scheduler.py FOLDER summary

Jobs run on this machine, two at a time, and each leaves a record of its flags in FOLDER/jobs.
No limit is enforced. `sbatch` returns only when its job has ended, because the plugin waits ten
seconds longer each time that it finds nothing finished.
"""

import fcntl
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count, cycle, takewhile
from pathlib import Path
from typing import Any

SLOTS = 2
ACCOUNT = "lab"
PARTITIONS = ("cpu", "gpu")
ANSWERS = {"sacctmgr": ACCOUNT, "scontrol": "MaxArraySize = 1001", "sinfo": "cpu*\ngpu"}

Record = dict[str, Any]


@dataclass(frozen=True)
class Scheduler:
    folder: Path

    def install(self, interruptions: Sequence[str] = (), watched: str = "") -> Path:
        """Write the commands, and return their folder.

        Each of `interruptions`, "TIMEOUT" or "PREEMPTED", kills a job once a file that matches
        `watched` has been written under the job's working folder. Use it with one such job.
        """
        commands = self.folder / "bin"
        commands.mkdir(parents=True)
        (self.folder / "jobs").mkdir()
        self._write("interruptions.json", {"states": list(interruptions), "watched": watched})
        script = shlex.join([sys.executable, str(Path(__file__).resolve()), str(self.folder)])
        scripts = {name: f"echo {shlex.quote(text)}" for name, text in ANSWERS.items()}
        scripts |= {name: f'exec {script} {name} "$@"' for name in ("sbatch", "sacct")}
        scripts["srun"] = 'while [ "${1#-}" != "$1" ]; do shift; done\nexec "$@"'
        # Whatever has an id has ended, so there is nothing to list or to cancel.
        scripts |= {"squeue": "", "scancel": ""}
        for name, script in scripts.items():
            (commands / name).write_text(f"#!/bin/sh\n{script}\n")
            (commands / name).chmod(0o755)
        return commands

    @property
    def jobs(self) -> list[Record]:
        """The flags of each job that has ended, with its `id` and the `states` that it ended in."""
        records = (json.loads(path.read_text()) for path in self.folder.glob("jobs/*.json"))
        return sorted(records, key=lambda record: record["id"])

    def sbatch(self, arguments: Sequence[str]) -> None:
        job = vars(_sbatch_parser().parse_args(arguments))
        job |= {"id": self._next_id(), "states": []}
        with self._slot():
            job["states"].append(self._run(job))
            while job["states"][-1] == "PREEMPTED" and job["requeue"]:
                job["states"].append(self._run(job))
        self._write(f"jobs/{job['id']}.json", job)
        print(job["id"])

    def sacct(self, arguments: Sequence[str]) -> None:
        """Answer the query for a workflow's states. There is no history to answer others from."""
        if "--name" in arguments:
            name = arguments[arguments.index("--name") + 1]
            for job in self.jobs:
                if job["job_name"] == name:
                    print(f"{job['id']}|{job['states'][-1]}")

    def summary(self) -> None:
        """Print how many jobs made each request."""
        flags = ("partition", "gpus", "cpus_per_task", "mem", "time", "requeue")
        requests = Counter(
            (rules_of(job), *(job[flag] or "-" for flag in flags), ", ".join(job["states"]))
            for job in self.jobs
        )
        line = "{:>4}  {:<18}{:<10}{:>5}{:>15}{:>8}{:>6}  {:<9}{}".format
        print(line("jobs", "rules", *flags, "state"))
        for request, jobs in requests.items():
            print(line(jobs, *map(str, request)))

    def _run(self, job: Record) -> str:
        plan = json.loads((self.folder / "interruptions.json").read_text())

        def written() -> set[int]:
            paths = Path(job["chdir"]).glob(plan["watched"]) if plan["states"] else []
            return {path.stat().st_mtime_ns for path in paths}

        before = written()
        with _started(job) as process:
            while plan["states"] and process.poll() is None:
                if written() - before:
                    state, *rest = plan["states"]
                    self._write("interruptions.json", {**plan, "states": rest})
                    return str(state)
                time.sleep(0.02)
            return "FAILED" if process.wait() else "COMPLETED"

    def _next_id(self) -> int:
        for number in count(1):
            with suppress(FileExistsError):
                (self.folder / f"jobs/{number}.taken").touch(exist_ok=False)
                break
        return number

    @contextmanager
    def _slot(self) -> Iterator[None]:
        for slot in cycle(range(SLOTS)):
            with (self.folder / f"slot{slot}.lock").open("w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    time.sleep(0.1)
                    continue
                yield
                return

    def _write(self, name: str, content: Record) -> None:
        partial = self.folder / f"{name}.partial"
        partial.write_text(json.dumps(content, indent=1))
        partial.replace(self.folder / name)


def rules_of(job: Record) -> str:
    """The rules that a job runs, such as "predict train"."""
    words = shlex.split(job["wrap"])
    rules = words[words.index("--allowed-rules") + 1 :]
    return " ".join(sorted(takewhile(lambda word: not word.startswith("-"), rules)))


@contextmanager
def _started(job: Record) -> Iterator["subprocess.Popen[bytes]"]:
    """The job's process. As on a cluster, nothing that it starts outlives the block."""
    with Path(job["output"].replace("%j", str(job["id"]))).open("a") as log:
        process = subprocess.Popen(
            ["/bin/sh", "-c", job["wrap"]],
            cwd=job["chdir"],
            env={**os.environ, "SLURM_JOB_ID": str(job["id"])},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _sbatch_parser() -> ArgumentParser:
    """Parse sbatch's known flags and refuse any other, so that a new one is noticed."""
    parser = ArgumentParser("sbatch", allow_abbrev=False)
    for flag in ("--parsable", "--requeue"):
        parser.add_argument(flag, action="store_true")
    for flag in ("--job-name", "--output", "--export", "--comment", "--gpus", "--gres", "--wrap"):
        parser.add_argument(flag)
    for flag in ("--mem", "--ntasks", "--cpus-per-task"):
        parser.add_argument(flag, type=int)
    parser.add_argument("-t", "--time", type=int)
    parser.add_argument("-A", "--account", choices=[ACCOUNT])
    parser.add_argument("-p", "--partition", choices=PARTITIONS)
    parser.add_argument("-D", "--chdir", default=".")
    return parser


def main(folder: str, command: str, *arguments: str) -> None:
    scheduler = Scheduler(Path(folder).resolve())
    # Leave by an exception, so that the job is killed too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    match command:
        case "install":
            scheduler.install()
        case "summary":
            scheduler.summary()
        case "sbatch":
            scheduler.sbatch(arguments)
        case "sacct":
            scheduler.sacct(arguments)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
