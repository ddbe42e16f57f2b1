"""Graph models for grading diabetic retinopathy from fundus photographs.

docs/python.md describes these functions, and what they return.

Example:
    import fundusgraph

    grades = fundusgraph.load().grade("photos").to_frame()
    lesions = fundusgraph.segment("photos").lesions
    scores = fundusgraph.load_results("open").scores
    model = fundusgraph.create_model("mvgfdr", views=2)
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "FundusgraphError",
    "create_model",
    "list_models",
    "load",
    "load_network",
    "load_results",
    "segment",
]

# Each name is imported on first use, because Snakemake imports this package without torch or NumPy.
_MODULES = {
    "FundusgraphError": "core.errors",
    "create_model": "api.networks",
    "list_models": "api.networks",
    "load": "api.grader",
    "load_network": "api.networks",
    "load_results": "api.results",
    "segment": "api.segmenting",
}

if TYPE_CHECKING:
    from fundusgraph.api.grader import load
    from fundusgraph.api.networks import create_model, list_models, load_network
    from fundusgraph.api.results import load_results
    from fundusgraph.api.segmenting import segment
    from fundusgraph.core.errors import FundusgraphError
else:
    # Type checkers must not see this, or they would accept any misspelt name.
    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'fundusgraph' has no attribute '{name}'")
        try:
            return getattr(import_module(f"fundusgraph.{_MODULES[name]}"), name)
        except ModuleNotFoundError as error:
            error.add_note('Install fundusgraph with its extra: pip install ".[train]" in a clone.')
            raise


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]
