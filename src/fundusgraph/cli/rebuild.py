"""Rebuild the archived studies' tables, figures and reports, and say whether they match."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from fundusgraph.cli.options import add_study_options, settings_from
from fundusgraph.core.errors import FormatError, listing
from fundusgraph.core.formats import ARCHIVE
from fundusgraph.core.progress import say
from fundusgraph.study.archive import Archive
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings


def configure(parser: ArgumentParser) -> None:
    add_study_options(parser, only=("study", "reference", "results", "protocol"), overrides=False)
    parser.add_argument("--update", action="store_true", help="replace the archive's outputs")
    parser.epilog = (
        "Without --study it takes every archive. It needs no data, and writes to "
        "<results>/rebuilt/<study>/."
    )


def run(options: Namespace) -> None:
    from fundusgraph.reporting.rebuilding import compare, rebuild, update

    given = settings_from(options)
    work = given.results / "rebuilt"
    # Neither the data at hand nor a narrowing in config.yaml may change the outputs.
    settings = Settings(
        results=work,
        data_root=work / "no-data",
        reference=given.reference,
        config_dir=given.config_dir,
        protocol=given.protocol,
        from_predictions=True,
    )
    records = sorted(given.reference.glob(str(ARCHIVE.path(Path("*")))))
    names = [options.study] if options.study else [record.parent.name for record in records]
    if not names:
        say(f"{given.reference} holds no archived study, so there is nothing to rebuild.")
    different = []
    for name in names:
        study = load_study(replace(settings, study=name))
        # The report quotes this setting, and must not depend on whether it was a name or a file.
        study = replace(study, settings=replace(settings, study=study.name))
        rebuild(study)
        root, made = Archive.of(study).root, f"Rebuilt '{study.name}' in {study.layout.root}."
        if options.update:
            say(f"{made} Files that this changed in {root}: {len(update(study))}.")
            continue
        found = compare(study)
        count = len(found.identical) + len(found.rounded) + len(found.different)
        say(f"{made} {len(found.identical)} of its {count} files match {root} byte for byte.")
        if found.rounded:
            say(f"These differ only by rounding, under 1 part in 10,000:{listing(found.rounded)}")
        different += [str(root / file) for file in found.different]
    if different:
        raise FormatError(
            "These files do not match what their predictions give. If you changed the study or "
            f"the code on purpose, run `fundusgraph rebuild --update`:{listing(different)}"
        )
