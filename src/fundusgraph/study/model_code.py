"""The code of users' models, in the ids of runs and checks. Shipped ones go by their `version`."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fundusgraph.core.errors import ConfigError
from fundusgraph.core.formats import CODE, MODEL, PREDICTIONS
from fundusgraph.core.hashing import short_digest
from fundusgraph.core.sources import code_fingerprint, imports, is_shipped, local_modules
from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import RunSpec

# The workflow hands its fingerprints to its jobs, whose environments may see other modules.
PLANNED = "FUNDUSGRAPH_PLANNED_CODE"


class ModelCode:
    """Keeps a hash of the code of each user's model, in `fingerprints` by "module:Class".

    Where a module is absent, as for a reviewer, the hash that the study last ran with stands in.
    """

    def __init__(self, layout: Layout, from_predictions: bool = False) -> None:
        self._layout, self._from_predictions = layout, from_predictions
        stored = CODE.read(layout.code) if CODE.path(layout.code).exists() else {}
        self._stored = {key: stored.get(key, {}) for key in ("models", "runs")}
        # Release 0.1.0 left the code out of ids. Its runs keep theirs, for this code alone.
        self._earlier_runs: dict[str, str] = dict(self._stored["runs"])
        self.fingerprints: dict[str, str | None] = json.loads(os.environ.get(PLANNED, "{}"))

    def identified(self, run: RunSpec) -> RunSpec:
        """Return the run with the hash of its model's code in its id."""
        if is_shipped(target := run.model.target):
            return run
        if target not in self.fingerprints:
            found = code_fingerprint(target)
            self.fingerprints[target] = found or self._stored["models"].get(target)
        if not (code := self.fingerprints[target]):
            return run
        if run.id not in self._earlier_runs and self._is_unchanged_since_0_1_0(run):
            self._earlier_runs[run.id] = code
        return run if self._earlier_runs.get(run.id) == code else replace(run, code=code)

    def require_unchanged(self, target: str) -> None:
        """Raise if the code has changed since planning, as results would get the wrong id."""
        planned = self.fingerprints.get(target)
        if planned and code_fingerprint(target) not in (None, planned):
            raise ConfigError(
                f"The code of {target} has changed since this job was planned. Run the same "
                "command again, which trains the new code."
            )

    def save(self) -> None:
        """Store the hashes in the results folder."""
        known = {target: code for target, code in self.fingerprints.items() if code}
        record = {"models": {**self._stored["models"], **known}, "runs": self._earlier_runs}
        if record != self._stored:
            CODE.write(self._layout.code, record)

    def _is_unchanged_since_0_1_0(self, run: RunSpec) -> bool:
        """Whether release 0.1.0 stored this run, from the code as it is now."""
        model, predictions = self._layout.model(run), self._layout.predictions(run)
        if (path := PREDICTIONS.path(predictions)).exists():
            record = PREDICTIONS.read(predictions)["model"]
        elif (path := MODEL.path(model)).exists():
            record = MODEL.read(model)
        else:
            return False
        modules = local_modules(run.model.target)
        sources = _sources_as_of_0_1_0(run.model.target, modules)
        # That release did not follow imports out of the model's package, so only times can tell.
        times = (file.stat().st_mtime for name, file in modules.items() if name not in sources)
        edited = not self._from_predictions and max(times, default=0) > path.stat().st_mtime
        return not edited and record.get("source") == short_digest(sources)


def check_id(run: RunSpec) -> str:
    """The id of the check of a run's model. It covers the code, the settings and the shapes."""
    # The learning rate runs no other code, so a sweep of it needs only one check.
    settings = [run.settings["model"], {**run.recipe.settings, "learning_rate": None}, run.code]
    shapes = [len(run.views), run.dataset.views, len(run.dataset.grades)]
    findings = run.findings and [run.findings.mask_size]
    name = run.model.target.partition(":")[2].lower()
    return f"{name}-{short_digest([settings, shapes, findings])}"


def distinct_models(runs: Iterable[RunSpec]) -> dict[str, RunSpec]:
    """Pick the first run for each `check_id`, and so one for all splits."""
    found: dict[str, RunSpec] = {}
    for run in runs:
        found.setdefault(check_id(run), run)
    return found


def users_models(runs: Iterable[RunSpec]) -> dict[str, RunSpec]:
    """The `distinct_models` among these runs that do not come with the package."""
    return distinct_models(run for run in runs if not is_shipped(run.model.target))


def _sources_as_of_0_1_0(target: str, modules: dict[str, Path]) -> dict[str, str]:
    """The checksums behind a record's `source`, which covered that release's modules too."""
    shipped = json.loads(Path(__file__).with_name("sources_0_1_0.json").read_bytes())
    pending = [target.partition(":")[0]]
    package = pending[0].partition(".")[0]
    sources = {}
    while pending:
        if (module := pending.pop()) in sources:
            continue
        if module in shipped:
            sources[module], imported = shipped[module]
            pending += imported
        elif module in modules and module.partition(".")[0] == package:
            content = modules[module].read_bytes().replace(b"\r\n", b"\n")
            sources[module] = hashlib.sha256(content).hexdigest()
            pending += imports(module, modules[module])
    return sources
