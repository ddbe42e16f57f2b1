"""Check that this machine can train: its device and driver, and each kind of network."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import cast

from fundusgraph.cli.options import add_study_options, add_threads, positive, settings_from
from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.formats import Record
from fundusgraph.core.progress import say
from fundusgraph.study.plan import Compute
from fundusgraph.study.resolve import load_study


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only the report, as JSON")
    parser.add_argument(
        "--out", type=Path, default=Path(), metavar="DIR", help="where to write doctor.json"
    )
    parser.add_argument(
        "--full-size", action="store_true", help="measure the papers' models even on a CPU"
    )
    parser.add_argument("--minutes", type=positive, default=10, help="time limit (default: 10)")
    add_threads(parser)
    # As a training job has. A job that is started by hand sees all of a node's cores.
    parser.set_defaults(threads=min(parser.get_default("threads"), 4))
    settings = parser.add_argument_group(
        "the workflow's settings",
        "Only the device and the precision matter. --study takes them from that study.",
    )
    add_study_options(cast(ArgumentParser, settings))


def run(options: Namespace) -> None:
    from fundusgraph.planning.doctor import Doctor
    from fundusgraph.planning.doctor_report import DOCTOR, anonymous, require_free, result_line

    settings, folder = settings_from(options), options.out.expanduser()
    # The default study is the demo, which keeps to the CPU.
    compute = Compute(device=settings.device or "auto", precision=settings.precision or "auto")
    if options.study:
        compute = load_study(settings, whole=True).compute

    def show(report: Record) -> None:
        # After every check, so that a job that is killed leaves what it has found.
        DOCTOR.write(folder, anonymous(report))
        stream = sys.stderr if options.json else sys.stdout
        print(result_line(report["checks"][-1]), file=stream, flush=True)

    require_free(folder)
    doctor = Doctor(replace(compute, threads=options.threads), options.minutes, show)
    DOCTOR.write(folder, doctor.report)
    say(f"Checking each kind of network on phantoms, for at most {options.minutes} minutes.")
    report = doctor.examine(options.full_size)
    DOCTOR.write(folder, anonymous(report))
    path = DOCTOR.path(folder)
    if options.json:
        print(path.read_text(), end="")
    if not report["passed"]:
        failed = [check["name"] for check in report["checks"] if check["status"] == "failed"]
        raise FundusgraphError(
            f"These checks failed, as told above: {', '.join(failed)}. If their cures do not help, "
            f"attach {path} to a bug report. It names no user, host or path."
        )
    on_cpu = any(check.get("on") == "cpu" for check in report["checks"])
    say(f"All checks passed{' on the CPU. No GPU was tried' * on_cpu}. The report is {path}.")
    say("For what fits your time: fundusgraph plan --study paper_main --measure --budget 72h")
