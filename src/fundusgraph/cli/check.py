"""Check a dataset for missing and unusable photographs, copies and leaks."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from fundusgraph.cli.options import column_pair, positive
from fundusgraph.core.errors import DataError
from fundusgraph.core.progress import say
from fundusgraph.study.documents import check
from fundusgraph.study.settings import Settings


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="PATH", help="a dataset's folder, a label table or a study file")
    add("--json", action="store_true", help="print only JSON")
    add("--all", action="store_true", help="list every problem, however many of a kind there are")
    add("--contact-sheet", type=Path, metavar="FILE", help="draw what was found, as PNG or JPEG")
    add(
        "--against",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="also look for photographs that this other dataset has",
    )
    add("--dataset", metavar="NAME", help="which dataset, of the folder or of the study")
    add("--data-root", metavar="DIR", help="where a study's public datasets are")
    add("--threads", type=positive, default=os.cpu_count() or 1)
    add = parser.add_argument_group("for a label table").add_argument
    add("--images", metavar="DIR", help="where its paths start (default: the table's folder)")
    add(
        "--column", type=column_pair, action="append", metavar="ROLE=NAME", help="as in grade=level"
    )
    add("--grades", metavar="NAMES", help="the scale in order, as in R0,R1,R2,R3")
    add("--sheet", metavar="NAME", help="which sheet of a workbook")
    add("--encoding", metavar="NAME", help="its encoding, as in cp1251 (default: detected)")
    add("--pattern", metavar="REGEX", help="reads patient, eye, visit or view from each path")


def run(options: Namespace) -> None:
    from fundusgraph.data.check import summary
    from fundusgraph.data.check.audit import check_dataset
    from fundusgraph.data.check.contact_sheet import require_free, write_contact_sheet
    from fundusgraph.data.check.overlap import CheckedDataset, overlap
    from fundusgraph.data.check.targets import targets

    if sheet := options.contact_sheet:
        require_free(sheet)
    settings = Settings.load({"data_root": options.data_root} if options.data_root else {})
    chosen = targets(options.path, settings, options.dataset, _table_settings(options))
    if len(chosen) > 1:
        names = ", ".join(target.dataset.name for target in chosen)
        raise DataError(
            f"{options.path} has several datasets ({names}). Choose one with --dataset."
        )
    others = [target for path in options.against for target in targets(path, settings)]
    audits = [
        check_dataset(target.dataset, target.protocol, target.folder, options.threads)
        for target in chosen + others
    ]
    for other in audits[1:]:
        if not other.signatures:
            raise DataError(
                f"{other.usable.root} has no photograph to compare with. Check it by itself first."
            )
        say(f"Compared with {len(other.signatures):,} photographs of {other.dataset.title}.")
    first, *rest = (
        CheckedDataset(a.dataset.title, a.usable, a.protocol, a.signatures) for a in audits
    )
    audit = audits[0].with_problems([p for other in rest for p in overlap([first, other])])

    if sheet:  # Before anything is printed, as the reader of a pipe may close it.
        listed = (a.listed.root / image for a in audits for image in a.listed.images)
        if any(path.name == sheet.name and path.resolve() == sheet.resolve() for path in listed):
            raise DataError(f"{sheet} is listed as a photograph. Name another contact sheet.")
        require_free(sheet)
        write_contact_sheet(sheet, audit.usable.root, audit.problems)
    if options.json:
        print(json.dumps(summary.as_json(audit, options.all)))
    else:
        # On Windows a pipe takes the system's code page, which lacks most letters of file names.
        encoding, text = sys.stdout.encoding or "utf-8", summary.as_text(audit, options.all)
        print(text.encode(encoding, errors="replace").decode(encoding), flush=True)
        if audit.blocking and {*audit.blocking} <= {"missing_image", "unreadable_image"}:
            say(
                "`fundusgraph grade` and `calibrate` do not stop for these files. They count an "
                "eye without a usable photograph as ungradable."
            )
    summary.require_sound(audit)


def _table_settings(options: Namespace) -> dict[str, Any]:
    """Return the options for a label table, as the keys of a dataset's entry in a study."""
    given = {
        "images": options.images,
        "columns": options.column and dict(options.column),
        "grades": options.grades and [name.strip() for name in options.grades.split(",")],
        "sheet": options.sheet,
        "encoding": options.encoding,
        "pattern": options.pattern,
    }
    entry = {key: value for key, value in given.items() if value}
    check(entry, "dataset", "the options")
    return entry
