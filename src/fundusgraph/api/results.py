"""`fundusgraph.load_results`: a finished study's scores, tables and predictions as DataFrames."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from fundusgraph.api.display import render
from fundusgraph.core.errors import ConfigError, FormatError, suggest
from fundusgraph.core.formats import ARCHIVE, PREDICTIONS, StrPath
from fundusgraph.metrics.archived import load_archived
from fundusgraph.metrics.predictions import RunPredictions
from fundusgraph.reporting.results import SYNTHETIC_NOTICE
from fundusgraph.study.documents import workflow_root
from fundusgraph.study.layout import Layout
from fundusgraph.study.resolve import load_study
from fundusgraph.study.settings import Settings

# Names stay text, even one such as 007.
_NAMES = ("dataset", "test_dataset", "model", "label", "table", "proposed", "run", "views")
_HEADLINE = ("qwk", "accuracy", "referable_auc")


def load_results(study: StrPath = "open") -> "StudyResults":
    """Open the results of a finished study. This needs neither torch nor the photographs.

    Args:
        study: A results folder, a study file, or a study's name. A name means your own run in
            `results/`, or if there is none, the one that the repository holds.

    Example:
        >>> results = fundusgraph.load_results("open")
        >>> results.tables["mvgfdr_table2"]
        >>> results.scores.query("metric == 'qwk'")
    """
    path, settings = Path(study).expanduser(), Settings.load({})
    if path.suffix.lower() in (".yaml", ".yml"):
        own = load_study(Settings.load({"study": str(path)})).layout.root
        places = [own, settings.reference / path.stem]
    elif _layout(path).metrics.is_file() or len(path.parts) != 1:
        places = [path]
    else:
        roots = (settings.results, settings.reference, workflow_root() / Settings.reference)
        places = [root / path for root in roots]
    # An unfinished run of one's own is reported, so that another's results never pass for it.
    folder = next((place for place in places if place.is_dir()), None)
    if folder and _layout(folder).metrics.is_file():
        return StudyResults(folder.absolute())
    near = [folder.parent for folder in places] + ([folder] if folder else [])
    finished = {str(file.parent) for root in near for file in root.glob("*/metrics.csv")}
    others = f" These have results: {', '.join(sorted(finished))}." if finished else ""
    raise FormatError(
        f"{folder or places[0]} holds no metrics.csv. Run the study to its end, or name its "
        f"results folder.{others}"
    )


@dataclass(frozen=True)
class StudyResults:
    """The results in a study's `folder`. Each attribute reads its files afresh."""

    folder: Path

    @property
    def scores(self) -> pd.DataFrame:
        """Every score, one to a row, as in metrics.csv. `split` is a number or "out of fold"."""
        frame = _read(_layout(self.folder).metrics, "split")
        splits = [
            int(text) if text.isdecimal() else text or None for text in frame["split"].fillna("")
        ]
        return frame.assign(split=pd.Series(splits, dtype=object))

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The study's tables by name, each with a row for each model."""
        pattern = _layout(self.folder).table("*")["csv"]
        return {path.stem: _read(path) for path in sorted(pattern.parent.glob(pattern.name))}

    @property
    def sweeps(self) -> dict[str, pd.DataFrame]:
        """The study's sweeps by `<model>.<dataset>`, with a row for each candidate and split."""
        sweeps = {}
        for (model, dataset), runs in self.runs.groupby(["model", "dataset"], sort=False):
            path = _layout(self.folder).sweep(f"{model}.{dataset}")["csv"]
            if path.is_file():
                frame = _read(path, "sweep", needed=("chosen", "run", "sweep"))
                # The file outlives its sweep, if the model has since been given other settings.
                if set(frame.loc[frame["chosen"], "run"]) == set(runs["run"]):
                    sweeps[path.stem] = frame
        return sweeps

    @property
    def statistics(self) -> pd.DataFrame:
        """The tables' intervals and paired tests, as in statistics.csv."""
        return _read(_layout(self.folder).statistics)

    @property
    def runs(self) -> pd.DataFrame:
        """The run behind each model and split, as in runs.csv."""
        return _read(_layout(self.folder).runs).astype({"epoch": "Int64"})

    def predictions(
        self, model: str, dataset: str | None = None, part: Literal["test", "validation"] = "test"
    ) -> pd.DataFrame:
        """Return a model's grade and uncalibrated probabilities for each eye of each split.

        Args:
            model: The model's name, as in `runs`.
            dataset: The dataset that it was tested on, if there are several.
            part: Whether to list the "test" eyes or the "validation" eyes.

        Example:
            >>> eyes = results.predictions("mvgfdr")
            >>> pd.crosstab(eyes["label"], eyes["prediction"])
        """
        if part not in ("test", "validation"):
            raise ConfigError(f"part is {part!r}. Choose 'test' or 'validation'.")
        runs, scores, frames = self._by_split(model, dataset), self.scores, []
        tested_on = self._runs_of(model, dataset)["dataset"]
        own = scores["dataset"].isin(tested_on) & scores["test_dataset"].isin(tested_on)
        held_back = scores.loc[own & (scores["model"] == model), "metric"].str.startswith(
            "validation_"
        )
        if part == "test" and held_back.any() and held_back.all():
            raise ConfigError(
                f"The study scores '{model}' on validation eyes alone, to keep its test set "
                "unseen. Pass part='validation', or test the model in a table."
            )
        for split, run in runs.items():
            eyes = getattr(run, part)
            columns = {"split": split, "id": eyes.ids, "patient": eyes.patients}
            columns |= {"label": eyes.labels, "prediction": eyes.grades}
            columns |= {f"p{grade}": column for grade, column in enumerate(eyes.probabilities.T)}
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)

    def history(self, model: str, dataset: str | None = None) -> pd.DataFrame:
        """Return a model's losses and validation scores for each epoch of each split.

        Args:
            model: The model's name, as in `runs`.
            dataset: The dataset that it was tested on, if there are several.

        Example:
            >>> results.history("mvgfdr").groupby("epoch")["loss"].mean().plot()
        """
        runs = self._by_split(model, dataset).items()
        return pd.DataFrame([{"split": split, **row} for split, run in runs for row in run.history])

    def model_folders(self, model: str, dataset: str | None = None) -> list[Path]:
        """Return the folder of a model's weights for each split, in order.

        Args:
            model: The model's name, as in `runs`.
            dataset: The dataset that it was tested on, if there are several.

        Example:
            >>> grader = fundusgraph.load(results.model_folders("mvgfdr"))
        """
        folders = [self.folder / "models" / run for run in self._runs_of(model, dataset)["run"]]
        if absent := [folder for folder in folders if not folder.is_dir()]:
            raise FormatError(
                f"{absent[0]} does not exist. An ensemble and a reference study keep no weights. "
                f"Name an ensemble's members, or train the model with the setting rows={model}."
            )
        return folders

    def __repr__(self) -> str:
        headline = self._headline().to_string(float_format="%.3f", na_rep="")
        return "\n".join([f"Results in {self.folder}", *self._warnings(), headline, self._legend()])

    def _repr_html_(self) -> str:
        return render(
            "results.html",
            folder=self.folder,
            warnings=self._warnings(),
            headline=self._headline(),
            legend=self._legend(),
        )

    def _headline(self) -> pd.DataFrame:
        """A few scores of each model, as the tables give them."""
        scores = self.scores
        scores = scores[scores["metric"].str.removeprefix("validation_").isin(_HEADLINE)]
        keys = ["dataset", "test_dataset", "model"]
        pooled = scores["split"].map(lambda split: isinstance(split, str)).astype(bool)
        scores = scores[pooled | ~pooled.groupby([scores[key] for key in keys]).transform("any")]
        means = scores.groupby([*keys, "metric"], sort=False)["value"].agg(
            lambda x: x.mean(skipna=False)
        )
        return means.unstack(sort=False).rename_axis(columns=None)

    def _legend(self) -> str:
        return (
            "Scores are means over the splits, or of all eyes out of fold. See .scores, "
            ".statistics, .runs, .sweeps, .predictions(), .history() and .tables: "
            f"{', '.join(self.tables)}."
        )

    def _warnings(self) -> list[str]:
        return [SYNTHETIC_NOTICE] if self.runs["synthetic"].any() else []

    def _runs_of(self, model: str, dataset: str | None) -> pd.DataFrame:
        """The rows of `runs` for one model on one dataset."""
        runs = self.runs
        for column, name in (("model", model), ("dataset", dataset)):
            if name is not None and name not in (known := set(runs[column])):
                raise ConfigError(f"No run has the {column} '{name}'. {suggest(name, known)}")
            runs = runs if name is None else runs[runs[column] == name]
        if len(datasets := sorted(set(runs["dataset"]))) > 1:
            raise ConfigError(f"'{model}' was tested on {' and '.join(datasets)}. Name one.")
        return runs

    def _by_split(self, model: str, dataset: str | None) -> dict[int, RunPredictions]:
        runs, (name, _, trained_on) = self._runs_of(model, dataset), model.partition("@")
        dataset = str(runs["dataset"].iloc[0])
        ids = {run: [run] for run in runs["run"]}
        # An archive, and a study restored from one, have a chosen run only under its sweep's id.
        if (sweep := self.sweeps.get(f"{name}.{trained_on or dataset}")) is not None:
            ids |= {row.run: [row.run, row.sweep] for row in sweep[sweep["chosen"]].itertuples()}
        if ARCHIVE.path(self.folder).exists():
            # The id of a run that is tested on another dataset goes on from its model's.
            ending = f"-on-{dataset}-????" if trained_on else ""
            return {row.split: self._archived(ids[row.run], ending) for row in runs.itertuples()}
        return {row.split: self._predicted(ids[row.run], dataset) for row in runs.itertuples()}

    def _predicted(self, ids: Sequence[str], dataset: str) -> RunPredictions:
        """Load the first of these runs that has predictions of the dataset."""
        folders = [self.folder / "predictions" / run / dataset for run in ids]
        found = (folder for folder in folders if PREDICTIONS.path(folder).exists())
        return RunPredictions.load(next(found, folders[0]), embeddings=False)

    def _archived(self, ids: Sequence[str], ending: str) -> RunPredictions:
        """Load the first of these runs that is archived. `ending` is a pattern after its id."""
        patterns = (f"runs/{glob.escape(run)}{ending}" for run in ids)
        if not (folders := [path for each in patterns for path in sorted(self.folder.glob(each))]):
            raise FormatError(
                f"{self.folder} has no predictions of {ids[0]}, as it keeps none of an ensemble. "
                f"Run `fundusgraph rebuild`, and open results/rebuilt/{self.folder.name}."
            )
        stored = load_archived(folders[0])
        decision = stored.record["model"].get("settings", {}).get("recipe", {}).get("decision", "")
        parts = (stored.test, stored.validation)
        test, validation = (part.calibrated(stored.validation, decision) for part in parts)
        return replace(stored, test=test, validation=validation)


def _layout(folder: Path) -> Layout:
    return Layout(folder, folder)


def _read(path: Path, *texts: str, needed: Sequence[str] = ("model",)) -> pd.DataFrame:
    """Read a CSV file of the results, without the apostrophes that guard against formulas."""
    try:
        frame = pd.read_csv(
            path,
            dtype=dict.fromkeys((*_NAMES, *texts), str),
            keep_default_na=False,
            na_values=[""],
        )
    except (OSError, ValueError) as error:
        raise FormatError(f"{path} cannot be read ({error}). Run the study again.") from None
    if absent := [name for name in needed if name not in frame]:
        raise FormatError(
            f"{path} has no column '{absent[0]}', so it was edited. Run the study again."
        )
    return frame.replace(r"^'", "", regex=True).rename(columns=lambda name: name.removeprefix("'"))
