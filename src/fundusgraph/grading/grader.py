"""One model, or the mean of several, applied to eyes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from fundusgraph.core.errors import DataError
from fundusgraph.core.parallel import ordered_map
from fundusgraph.core.progress import Progress
from fundusgraph.data.eyes import Eyes
from fundusgraph.grading.cases import Case, Intake, printable
from fundusgraph.grading.photographs import View, ViewReader, as_eyes, in_groups
from fundusgraph.grading.results import OK, REVIEW, UNGRADABLE, Result, Shown
from fundusgraph.grading.trained import Trained
from fundusgraph.grading.verdict import Rules
from fundusgraph.metrics.calibration import REVIEW_SHARE, SENSITIVITY, Floats, expected_grade
from fundusgraph.models import GradingModel
from fundusgraph.models.frozen import FrozenModel
from fundusgraph.training.folding import fold_norms
from fundusgraph.training.hardware import Hardware
from fundusgraph.training.inference import grading_order, infer
from fundusgraph.training.model_folder import load_model

# Each holds a whole decoded photograph.
_MOST_READERS = 8
# Eyes times their most views, in one batch. It keeps memory flat however many views an eye has.
_MOST_SLOTS, _MOST_ENCODED_SLOTS = 64, 16

Views = Sequence[View | None]


@dataclass(frozen=True)
class _Opened:
    """`doubts` call for a review; `remarks` do not. `spare` are the views that the model omits."""

    case: Case
    views: list[View | None]
    doubts: list[str]
    remarks: list[str]
    spare: dict[int, View]


class Grader:
    def __init__(
        self,
        models: Sequence[Trained],
        hardware: Hardware,
        sensitivity: float = SENSITIVITY,
        review_share: float = REVIEW_SHARE,
    ) -> None:
        self.rules = Rules.of([it.calibration for it in models], sensitivity, review_share)
        self.models, self.model, self.hardware = models, models[0], hardware
        self.sensitivity, self.review_share = sensitivity, review_share
        self.networks = [hardware.place(_frozen(it.folder)) for it in models]
        self.reader = ViewReader(self.model, hardware)
        self._encoding = _with_shared_encoder(self.networks)

    def grade(self, intake: Intake) -> list[Result]:
        """In the intake's order. Only a few eyes' pictures are in memory at a time."""
        order = grading_order(self.networks[0], len(intake.cases)).tolist()
        threads = min(torch.get_num_threads(), _MOST_READERS)
        cases = (intake.cases[index] for index in order)
        opened = ordered_map(lambda case: self._open(intake.root, case), cases, threads)
        results = []
        for batch in self._batches(
            Progress("Grading", len(order)).counting(map(self._encode, opened))
        ):
            usable = [it.views for it in batch if any(it.views)]
            answers = iter(self.probabilities(as_eyes(usable)) if usable else ())
            results += [self._result(it, next(answers) if any(it.views) else None) for it in batch]
        return [results[place] for place in np.argsort(order)]

    def probabilities(self, eyes: Eyes) -> Floats:
        size = self.model.recipe.batch_size
        if not self.networks[0].reads_batch:
            size = max(1, min(size, self._most_slots // eyes.rows.shape[1]))
        return self.combine([infer(it, eyes, size, finite=False)[0] for it in self.networks])

    def combine(self, answers: Sequence[NDArray[np.floating]]) -> Floats:
        """The mean of the models' calibrated probabilities."""
        pairs = zip(self.models, answers, strict=True)
        with np.errstate(invalid="ignore"):  # An answer that is not a number stays so.
            return np.mean([model.calibration.apply(own) for model, own in pairs], axis=0)

    def view_effects(self, views: Views, whole: Floats) -> list[tuple[int, float]]:
        """Each view's grade alone, and how much it adds to the others' expected grade."""
        eye = as_eyes([views])
        slots = np.flatnonzero([bool(view) for view in views])
        if len(slots) < 2:
            return []
        alone = slots[:, None] == np.arange(len(views))
        # Of two views, one alone is the eye without the other.
        wanted = alone if len(slots) == 2 else np.concatenate([alone, ~alone[::-1]])
        answers = self.probabilities(eye.take(np.zeros(len(wanted), int)).keeping(wanted))
        effects = expected_grade(whole) - expected_grade(answers[-len(slots) :][::-1])
        return list(
            zip(map(self.rules.grade, answers[: len(slots)]), effects.tolist(), strict=True)
        )

    @property
    def _most_slots(self) -> int:
        return _MOST_ENCODED_SLOTS if self._encoding else _MOST_SLOTS

    def _batches(self, eyes: Iterable[_Opened]) -> Iterator[list[_Opened]]:
        batch: list[_Opened] = []
        for eye in eyes:
            slots = (len(batch) + 1) * max(len(it.views) for it in (*batch, eye))
            crowded = slots > self._most_slots and not self.networks[0].reads_batch
            if batch and (crowded or len(batch) == self.model.recipe.batch_size):
                yield batch
                batch = []
            batch.append(eye)
        if batch:
            yield batch

    def _open(self, root: Path, case: Case) -> _Opened:
        if case.fault:
            return _Opened(case, [], [case.fault], [], {})
        views: list[View | None] = []
        doubts = list(case.doubts)
        for image in case.images:
            try:
                views.append(self.reader.read(root, image) if image else None)
            except DataError as error:
                views.append(None)
                doubts.append(str(error))
        read = dict(enumerate(views))
        doubts += [it.doubt for it in views if it]
        remarks = self._choose(views)
        spare = {slot: it for slot, it in read.items() if it and not views[slot]}
        return _Opened(case, views, doubts, remarks, spare)

    def _encode(self, eye: _Opened) -> _Opened:
        """A frozen backbone sees each photograph once, however often it is graded."""
        if not (model := self._encoding):
            return eye

        def encoded(view: View) -> View:
            image = torch.from_numpy(view.pixels).to(self.hardware.device)[None].float().div_(255)
            features = model.encoder.patches(image.permute(0, 3, 1, 2))[0]
            return replace(view, features=features.cpu().numpy())

        spare = {slot: encoded(view) for slot, view in eye.spare.items()}
        return replace(eye, views=[view and encoded(view) for view in eye.views], spare=spare)

    def _choose(self, views: list[View | None]) -> list[str]:
        """Blanks the views that the model does not take, and says what it gets."""
        taken, of = self.model.views, self.model.dataset_views
        count = sum(map(bool, views[:of]))
        if len(taken) < of and sum(map(bool, views)) > 1:
            if any(own := [it if slot in taken else None for slot, it in enumerate(views)]):
                views[:] = own
                return [f"The model takes only view {taken[0] + 1}."]
        elif self._groups(views):
            return [f"The model takes {of} of its photographs at a time, and they are averaged."]
        elif 0 < count < len(taken) and not self._encoding:
            dropped = self.model.recipe.view_dropout
            untrained = "" if dropped else ", and was not trained to do without any"
            return [f"It has {count} of the {len(taken)} views that the model takes{untrained}."]
        return []

    def _groups(self, views: Views) -> list[Views]:
        """The parts that an eye with surplus views is graded in. Empty if it is graded whole."""
        groups = in_groups(views, self.model.dataset_views)
        return [] if len(groups) < 2 or self.networks[0].any_views else groups

    def _parts(self, eye: _Opened) -> dict[str, Floats]:
        """The probabilities of each photograph as if it were the only one, and of any groups."""
        views = {slot: it for slot, it in enumerate(eye.views) if it} | eye.spare
        if len(views) < 2:
            return {}
        parts: list[tuple[str, Views]] = []
        for slot, view in views.items():
            # In its own place among the model's views, and in the first, as a lone file would be.
            places = {0} if self.networks[0].any_views else {0, slot % len(self.model.views)}
            parts += [(eye.case.images[slot] or "", [*[None] * at, view]) for at in sorted(places)]
        parts += [("A group of its photographs", it) for it in self._groups(eye.views)]
        answers = self.probabilities(as_eyes([own for _, own in parts]))
        ranked = sorted(zip(parts, answers, strict=True), key=lambda it: self.rules.alarms(it[1]))
        return {name: answer for (name, _), answer in ranked}

    def _result(self, eye: _Opened, probabilities: Floats | None) -> Result:
        doubts = list(filter(None, eye.doubts))
        if probabilities is not None and not np.isfinite(probabilities).all():
            doubts.append("The model's answer for it is not a number.")
            probabilities = None
        if probabilities is None:
            return Result(eye.case, UNGRADABLE, tuple(map(printable, (*doubts, *eye.case.notes))))
        referable = self.rules.refers(probabilities)
        doubts += self.rules.doubts(probabilities, {} if referable else self._parts(eye))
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
            shown=tuple(self._shown(eye.views, probabilities)),
        )

    def _shown(self, views: Views, probabilities: Floats) -> Iterator[Shown]:
        """Where the features are at hand, the reasons cost little now, and much later."""
        present = [view for view in views if view]
        if not self._encoding:
            yield from (Shown(view.quality, view.traits) for view in present)
            return
        features = torch.from_numpy(np.array([view.features for view in present]))
        models = (it for it in self.networks if isinstance(it, FrozenModel))
        maps = sum(it.evidence(features.to(self.hardware.device)).cpu().numpy() for it in models)
        levels = np.rint(255 * maps / max(np.max(maps), 1e-30)).astype(np.uint8)
        effects: Sequence[tuple[int, float] | None] = self.view_effects(views, probabilities)
        for view, evidence, effect in zip(present, levels, effects or [None], strict=True):
            yield Shown(view.quality, view.traits, evidence, effect)


def _frozen(folder: Path) -> GradingModel:
    model = load_model(folder)
    # A user's own class may take a network's layers apart, or be impossible to copy.
    ours = type(model).__module__.startswith("fundusgraph.") and not isinstance(model, FrozenModel)
    return (fold_norms(model) if ours else model).requires_grad_(False)


def _with_shared_encoder(networks: Sequence[GradingModel]) -> FrozenModel | None:
    """The first, if all rest on one frozen backbone."""
    frozen = [it for it in networks if isinstance(it, FrozenModel)]
    weights = [it.encoder.state_dict().values() for it in frozen]
    same = all(all(map(torch.equal, weights[0], other)) for other in weights[1:])
    return frozen[0] if len(frozen) == len(networks) and same else None
