"""Running one model, or an ensemble of several, on the eyes to grade."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from fundusgraph.core.errors import DataError
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress
from fundusgraph.data.eyes import Eyes
from fundusgraph.grading.cases import Case, GradingInputs, printable
from fundusgraph.grading.photographs import View, ViewReader, as_eyes, in_groups
from fundusgraph.grading.results import OK, REVIEW, UNGRADABLE, GradedView, Result
from fundusgraph.grading.trained import ModelBundle
from fundusgraph.grading.verdict import DecisionRules
from fundusgraph.metrics.calibration import REVIEW_SHARE, SENSITIVITY, Floats, expected_grade
from fundusgraph.models import GradingModel
from fundusgraph.models.frozen import FrozenModel
from fundusgraph.training.folding import fold_norms
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.inference import grading_order, infer
from fundusgraph.training.model_folder import load_model

# Each reader thread holds a whole decoded photograph.
_MAX_READERS = 8
# The limit on eyes times views in one batch, which keeps memory flat for eyes of many views.
_MAX_SLOTS, _MAX_ENCODED_SLOTS = 64, 16

Views = Sequence[View | None]


@dataclass(frozen=True)
class _LoadedEye:
    """An eye with its photographs read and prepared.

    `doubts` are reasons for a review, and `remarks` only inform. `spare` has the views that the
    model does not take, by slot.
    """

    case: Case
    views: list[View | None]
    doubts: list[str]
    remarks: list[str]
    spare: dict[int, View]


class Grader:
    """Grades eyes by the mean of some models' calibrated probabilities."""

    def __init__(
        self,
        models: Sequence[ModelBundle],
        hardware: Hardware,
        sensitivity: float = SENSITIVITY,
        review_share: float = REVIEW_SHARE,
    ) -> None:
        self.rules = DecisionRules.of([m.calibration for m in models], sensitivity, review_share)
        self.models, self.model, self.hardware = models, models[0], hardware
        self.sensitivity, self.review_share = sensitivity, review_share
        self.networks = [hardware.place(_load_for_inference(model.folder)) for model in models]
        self.reader = ViewReader(self.model, hardware)
        self._encoding = _with_shared_encoder(self.networks)

    def grade(self, inputs: GradingInputs, embeddings: bool = False) -> list[Result]:
        """Return a result for each eye, in order, which keeps its embedding if that is asked for.

        Only a few eyes are in memory at a time.
        """
        order = grading_order(self.networks[0], len(inputs.cases)).tolist()
        opened = self._open_all(inputs, (inputs.cases[index] for index in order))
        results = []
        for batch in self._batches(
            Progress("Grading", len(order)).counting(map(self._encode, opened))
        ):
            usable = [eye.views for eye in batch if any(eye.views)]
            answers = zip(*(self._predict(as_eyes(usable)) if usable else ()), strict=True)
            for eye in batch:
                probabilities, embedding = next(answers) if any(eye.views) else (None, None)
                result = self._result(eye, probabilities)
                kept = embeddings and result.probabilities
                results.append(replace(result, embedding=embedding) if kept else result)
        return [results[place] for place in np.argsort(order)]

    def probabilities(self, eyes: Eyes) -> Floats:
        """Return the calibrated probabilities, of shape (eyes, grades)."""
        return self._predict(eyes)[0]

    def _predict(self, eyes: Eyes) -> tuple[Floats, NDArray[np.float32]]:
        """Return the calibrated probabilities, and the models' embeddings side by side."""
        size = self.model.recipe.batch_size
        if not self.networks[0].reads_batch:
            size = max(1, min(size, self._most_slots // eyes.rows.shape[1]))
        outputs = [infer(net, eyes, size, finite=False) for net in self.networks]
        answers, embeddings = zip(*outputs, strict=True)
        return self.combine(answers), np.hstack(embeddings)

    def combine(self, answers: Sequence[NDArray[np.floating]]) -> Floats:
        """Calibrate each model's probabilities, and average them."""
        pairs = zip(self.models, answers, strict=True)
        with np.errstate(invalid="ignore"):  # An answer that is not a number stays so.
            return np.mean([model.calibration.apply(answer) for model, answer in pairs], axis=0)

    def view_effects(self, views: Views, whole: Floats) -> list[tuple[int, float]]:
        """Return each view's grade when it is alone, and what it adds to the expected grade.

        `whole` has the probabilities from all the views. An eye of one view gives an empty list.
        """
        eye = as_eyes([views])
        slots = np.flatnonzero([bool(view) for view in views])
        if len(slots) < 2:
            return []
        alone = slots[:, None] == np.arange(len(views))
        # Of two views, one alone is the eye without the other.
        wanted = alone if len(slots) == 2 else np.concatenate([alone, ~alone[::-1]])
        answers = self.probabilities(eye.take(np.zeros(len(wanted), int)).with_views(wanted))
        effects = expected_grade(whole) - expected_grade(answers[-len(slots) :][::-1])
        return list(
            zip(map(self.rules.grade, answers[: len(slots)]), effects.tolist(), strict=True)
        )

    @property
    def _most_slots(self) -> int:
        return _MAX_ENCODED_SLOTS if self._encoding else _MAX_SLOTS

    def _batches(self, eyes: Iterable[_LoadedEye]) -> Iterator[list[_LoadedEye]]:
        """Group eyes into batches that keep to the batch size and to the limit on views."""
        batch: list[_LoadedEye] = []
        for eye in eyes:
            slots = (len(batch) + 1) * max(len(other.views) for other in (*batch, eye))
            crowded = slots > self._most_slots and not self.networks[0].reads_batch
            if batch and (crowded or len(batch) == self.model.recipe.batch_size):
                yield batch
                batch = []
            batch.append(eye)
        if batch:
            yield batch

    def _open_all(self, inputs: GradingInputs, cases: Iterable[Case]) -> Iterator[_LoadedEye]:
        """Read the eyes in order, and ahead in other threads where that is safe."""
        read = partial(self._open, inputs)
        # Reading runs the model's segmenters, and torch crashes if two threads use MPS at once.
        if self.reader.predictor and self.hardware.device.type == "mps":
            return map(read, cases)
        return ordered_map(read, cases, min(torch.get_num_threads(), _MAX_READERS))

    def _open(self, inputs: GradingInputs, case: Case) -> _LoadedEye:
        """Read an eye's photographs. One that cannot be used becomes a reason for a review."""
        if case.fault:
            return _LoadedEye(case, [], [case.fault], [], {})
        views: list[View | None] = []
        doubts = list(case.doubts)
        for image in case.images:
            try:
                view = self.reader.read_source(inputs.source(image), image) if image else None
                views.append(view)
            except DataError as error:
                views.append(None)
                doubts.append(str(error))
        read = dict(enumerate(views))
        doubts += [view.doubt for view in views if view]
        remarks = self._select_views(views)
        spare = {slot: view for slot, view in read.items() if view and not views[slot]}
        return _LoadedEye(case, views, doubts, remarks, spare)

    def _encode(self, eye: _LoadedEye) -> _LoadedEye:
        """Add a frozen backbone's features to each view, so that it is encoded only once."""
        if not (model := self._encoding):
            return eye

        def encoded(view: View) -> View:
            image = torch.from_numpy(view.pixels).to(self.hardware.device)[None].float().div_(255)
            features = model.encoder.patches(image.permute(0, 3, 1, 2))[0]
            return replace(view, features=features.cpu().numpy())

        spare = {slot: encoded(view) for slot, view in eye.spare.items()}
        return replace(eye, views=[view and encoded(view) for view in eye.views], spare=spare)

    def _select_views(self, views: list[View | None]) -> list[str]:
        """Blank, in place, the views that the model does not take, and return notes on that."""
        taken, of = self.model.views, self.model.dataset_views
        count = sum(map(bool, views[:of]))
        if len(taken) < of and sum(map(bool, views)) > 1:
            if any(kept := [view if slot in taken else None for slot, view in enumerate(views)]):
                views[:] = kept
                return [f"The model takes only view {taken[0] + 1}."]
        elif self._groups(views):
            return [f"The model takes {of} of its photographs at a time, and they are averaged."]
        elif 0 < count < len(taken) and not self._encoding:
            dropped = self.model.recipe.view_dropout
            untrained = "" if dropped else ", and was not trained to do without any"
            return [f"It has {count} of the {len(taken)} views that the model takes{untrained}."]
        return []

    def _groups(self, views: Views) -> list[Views]:
        """Split an eye that has more views than the model takes into groups; else return none."""
        groups = in_groups(views, self.model.dataset_views)
        return [] if len(groups) < 2 or self.networks[0].any_views else groups

    def _part_probabilities(self, eye: _LoadedEye) -> dict[str, Floats]:
        """Grade each photograph of an eye alone, and each group, and return probabilities by name.

        Of a photograph that is graded in two slots, a referable answer is the one that is kept.
        """
        views = {slot: view for slot, view in enumerate(eye.views) if view} | eye.spare
        if len(views) < 2:
            return {}
        parts: list[tuple[str, Views]] = []
        for slot, view in views.items():
            # Grade the view in its usual slot, and in the first, where a lone file would go.
            places = {0} if self.networks[0].any_views else {0, slot % len(self.model.views)}
            parts += [(eye.case.images[slot] or "", [*[None] * at, view]) for at in sorted(places)]
        parts += [("A group of its photographs", group) for group in self._groups(eye.views)]
        answers = self.probabilities(as_eyes([part for _, part in parts]))
        pairs = zip(parts, answers, strict=True)
        ranked = sorted(pairs, key=lambda pair: self.rules.alarms(pair[1]))
        return {name: answer for (name, _), answer in ranked}

    def _result(self, eye: _LoadedEye, probabilities: Floats | None) -> Result:
        """Decide an eye's status and referral. Without finite probabilities it is ungradable."""
        doubts = list(filter(None, eye.doubts))
        if probabilities is not None and not np.isfinite(probabilities).all():
            doubts.append("The model's answer for it is not a number.")
            probabilities = None
        if probabilities is None:
            return Result(eye.case, UNGRADABLE, tuple(map(printable, (*doubts, *eye.case.notes))))
        referable = self.rules.refers(probabilities)
        parts = {} if referable else self._part_probabilities(eye)
        doubts += self.rules.doubts(probabilities, parts)
        return Result(
            case=eye.case,
            status=REVIEW if doubts else OK,
            notes=tuple(map(printable, (*doubts, *eye.remarks, *eye.case.notes))),
            probabilities=tuple(probabilities.tolist()),
            cuts=self.rules.cuts,
            referable=referable,
            used=tuple(
                image if v else None for v, image in zip(eye.views, eye.case.images, strict=True)
            ),
            findings=tuple(view.found if view else None for view in eye.views),
            graded_views=tuple(self._graded_views(eye.views, probabilities)),
        )

    def _graded_views(self, views: Views, probabilities: Floats) -> Iterator[GradedView]:
        """Yield each view's quality and, for a model on a frozen backbone, its evidence."""
        present = [view for view in views if view]
        if not self._encoding:
            yield from (GradedView(view.quality, view.traits) for view in present)
            return
        features = torch.from_numpy(np.array([view.features for view in present]))
        models = (network for network in self.networks if isinstance(network, FrozenModel))
        maps = sum(net.evidence(features.to(self.hardware.device)).cpu().numpy() for net in models)
        levels = np.rint(255 * maps / max(np.max(maps), 1e-30)).astype(np.uint8)
        effects: Sequence[tuple[int, float] | None] = self.view_effects(views, probabilities)
        for view, evidence, effect in zip(present, levels, effects or [None], strict=True):
            yield GradedView(view.quality, view.traits, evidence, effect)


def _load_for_inference(folder: Path) -> GradingModel:
    """Load a model without gradients, with its batch norms folded where that is safe."""
    model = load_model(folder)
    # A user's own class may take a network's layers apart, or be impossible to copy.
    ours = type(model).__module__.startswith("fundusgraph.") and not isinstance(model, FrozenModel)
    return (fold_norms(model) if ours else model).requires_grad_(False)


def _with_shared_encoder(networks: Sequence[GradingModel]) -> FrozenModel | None:
    """Return the first model if all share one frozen backbone, and else None."""
    frozen = [network for network in networks if isinstance(network, FrozenModel)]
    weights = [model.encoder.state_dict().values() for model in frozen]
    same = all(all(map(torch.equal, weights[0], other)) for other in weights[1:])
    return frozen[0] if len(frozen) == len(networks) and same else None
