"""The `fundusgraph` command.

A command is a module with `configure` and `run`. It imports its libraries inside `run`, so that
`--help` is instant and only what runs a network needs torch.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from fundusgraph import __version__
from fundusgraph.cli import (
    assemble,
    base,
    cache,
    check,
    download,
    explain,
    figure,
    findings,
    generate,
    generator,
    grade,
    init,
    keep,
    manifest,
    metrics,
    overlap,
    plan,
    predict,
    rebuild,
    reference,
    report,
    restore,
    score,
    segment,
    segmenter,
    share,
    ship,
    split,
    table,
    train,
    weights,
)
from fundusgraph.cli.options import hold
from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.progress import say, silence
from fundusgraph.study.layout import item_lock

_STAGES = (
    *(download, weights, manifest, overlap, base, generator, generate, assemble),
    *(split, cache, segmenter, score, findings),
    *(train, predict, restore, explain, ship, table, figure, report, share),
)
_COMMANDS = (init, check, grade, metrics, plan, keep, rebuild, reference, segment, *_STAGES)
_EXTRAS = {
    **dict.fromkeys(("safetensors", "timm", "torch", "torch_geometric", "torchvision"), "train"),
    **dict.fromkeys(("accelerate", "diffusers", "peft", "transformers"), "train,generate"),
    **dict.fromkeys(("gdown", "kaggle"), "download"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 when done and 1 for unusable input; wrong usage exits with 2."""
    parser = argparse.ArgumentParser(
        prog="fundusgraph",
        description="Graph models for grading diabetic retinopathy.",
        epilog="`snakemake --cores all` runs the workflow's stages in order.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    # Pillow warns of odd metadata, and just below our own limit on pixels, and names no file.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    # pydicom warns of tags that break the standard, and quotes them, names and all.
    warnings.filterwarnings("ignore", module=r"pydicom\.")
    # torch-geometric calls this as it is imported, which no user can help.
    warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
    try:
        with _holding_items(options):
            options.run(options)
    except FundusgraphError as error:
        say(f"Error: {error}")
    except BrokenPipeError:  # The reader of the results has all that it wants.
        silence(sys.stdout)
        return 0
    except OSError as error:
        say(f"Error: {error}. Check the path, its permissions and the free disk space.")
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        extra = _EXTRAS[error.name]
        say(f"Error: this needs {error.name}. Install fundusgraph with its extra [{extra}].")
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from what is finished.")
        return 130
    else:
        return 0
    return 1


@contextmanager
def _holding_items(options: argparse.Namespace) -> Iterator[None]:
    """Items may be dealt into other batches on the next call, so each has a lock of its own."""
    with ExitStack() as held:
        if receipt := getattr(options, "receipt", None):
            # In one order, so that two jobs never wait for each other.
            for item in sorted(set(options.ids)) or [receipt.stem]:
                held.enter_context(hold(item_lock(receipt.parent, item)))
        yield
