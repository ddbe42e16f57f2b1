"""The `fundusgraph` command.

Each of the users' commands is a module with `configure` and `run`, and its docstring is its help.
It imports its libraries inside `run`, so that `--help` is instant and only a command that runs a
network needs torch. The workflow's stages are commands too, made from `fundusgraph.stages`.
"""

import argparse
import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from fundusgraph import __version__
from fundusgraph.cli import stage as stage_command
from fundusgraph.core.errors import FundusgraphError
from fundusgraph.core.progress import say, silence
from fundusgraph.stages import STAGES

# In the order of --help. An underscore follows a name that is a keyword in Python.
_COMMANDS = (
    # Using a trained model.
    "grade",
    "segment",
    "calibrate",
    # Setting a study up.
    "init",
    "check",
    "try_",
    "recipe",
    "plan",
    "doctor",
    # Working with results.
    "metrics",
    "keep",
    "rebuild",
    "reference",
)
_EXAMPLES = """\
to begin:
  fundusgraph grade PHOTOS --out graded    grade a folder of photographs
  fundusgraph init DIR                     set up a folder for your own studies
  fundusgraph try ROW --study FILE         check your model on one batch
  snakemake --cores all                    run a whole study

`fundusgraph COMMAND --help` lists a command's options."""
# These run a user's model in order to find its faults, so an OSError keeps its traceback too.
_DEBUGGING = ("try", "check_model")
_EXTRAS = {
    **dict.fromkeys(("safetensors", "timm", "torch", "torch_geometric", "torchvision"), "train"),
    "tensorboardX": "train",
    **dict.fromkeys(("accelerate", "diffusers", "peft", "transformers"), "train,generate"),
    **dict.fromkeys(("gdown", "kaggle"), "download"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Return 0 on success and 1 for unusable input; wrong usage exits with 2."""
    # Importing torch makes a million lasting objects. Searching them for garbage, as they are made
    # and again at exit, would take a third of a short command's time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    options = _parser().parse_args(arguments)
    # Pillow warns of odd metadata, and just below our limit on pixels, and names no file.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    # pydicom warns of tags that break the standard, and quotes them, patients' names included.
    warnings.filterwarnings("ignore", module=r"pydicom\.")
    # torch-geometric calls this as it is imported, which no user can help.
    warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
    try:
        options.run(options)
    except FundusgraphError as error:
        say(f"Error: {error}")
    except BrokenPipeError:  # The reader of the pipe, such as `head`, has read enough.
        silence(sys.stdout)
        return 0
    except OSError as error:
        if options.command in _DEBUGGING:
            raise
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fundusgraph",
        description="Grade diabetic retinopathy, and train and compare models for it.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", required=True, metavar="COMMAND"
    )
    for name in _COMMANDS:
        module = import_module(f"{__name__}.{name}")
        about = module.__doc__
        command = commands.add_parser(name.rstrip("_"), help=about, description=about)
        module.configure(command)
        command.set_defaults(run=module.run)
    summary = "List the workflow's stages, each of which is a command too."
    commands.add_parser("stages", help=summary, description=summary).set_defaults(run=_list_stages)
    for name, stage in STAGES.items():
        # Without `help`, argparse leaves a command out of the list.
        command = commands.add_parser(name, description=stage.summary)
        stage_command.configure(command)
        command.set_defaults(run=partial(stage_command.run, stage))
    return parser


def _list_stages(options: argparse.Namespace) -> None:
    for name, stage in STAGES.items():
        print(f"{name:<13}{stage.summary}")
