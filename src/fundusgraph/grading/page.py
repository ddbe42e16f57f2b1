"""index.html, and the pictures beside it. It needs no network, and is written an eye at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fundusgraph import __version__
from fundusgraph.core.errors import DataError
from fundusgraph.core.files import atomic_file
from fundusgraph.core.progress import Progress
from fundusgraph.data.images import Pixels, read_picture
from fundusgraph.data.labels.grouping import MAX_VIEWS
from fundusgraph.data.masks import LESIONS
from fundusgraph.data.preparation import prepare
from fundusgraph.grading import drawing
from fundusgraph.grading.cases import Intake, printable
from fundusgraph.grading.folders import PICTURES
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.output import PAGE
from fundusgraph.grading.photographs import View
from fundusgraph.grading.reasons import Explainer, Reasons
from fundusgraph.grading.results import Result
from fundusgraph.grading.validation import caveats
from fundusgraph.metrics.calibration import first_referable
from fundusgraph.reporting.card import card_facts, describe_scores
from fundusgraph.reporting.templating import environment
from fundusgraph.segmentation.finder import ready_finder
from fundusgraph.segmentation.shot import take_shot
from fundusgraph.study.specs import Preparation

_PICTURE_SIDE, _REFUSED_SIDE = 1024, 240


def write_page(
    out: Path,
    results: Sequence[Result],
    intake: Intake,
    grader: Grader,
    scores: dict[str, Any] | None,
    warnings: Sequence[str],
) -> None:
    illustrator, grades = _Illustrator(out, intake.root, grader), grader.model.grades
    stream = illustrator.templates.get_template("index.html").generate(
        eyes=illustrator.entries(sorted(results, key=lambda it: it.urgency, reverse=True)),
        total=len(results),
        referable=sum(bool(it.referable) for it in results),
        statuses=Counter(it.status for it in results),
        grades=grades,
        referable_from=grades[first_referable(len(grades))],
        grader=grader,
        lesion_types=LESIONS if grader.model.segmenters or illustrator.finder else (),
        warnings=warnings,
        notes=intake.notes,
        scores=scores and [describe_scores(scores), *caveats(scores)],
        scored=scores and scores["samples"],
        cards=[(it.record["run"], card_facts(it.record, it.card)) for it in grader.models],
        version=__version__,
    )
    with atomic_file(out / PAGE) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(map(printable, stream))


class _Illustrator:
    """Pictures are named by number, so that no name of the user's becomes a path or an address."""

    def __init__(self, out: Path, root: Path, grader: Grader) -> None:
        self._out, self._root, self._grader = out, root, grader
        self._explainer = Explainer(grader)
        model = grader.model
        # The ready segmenters know real eyes, and would find nothing of use in other pictures.
        lent = model.fundus and model.recipe.preparation.crop and not model.record["synthetic"]
        self.finder = ready_finder(grader.hardware) if lent and not model.segmenters else None
        self.templates = environment("fundusgraph.grading")

    def entries(self, results: Sequence[Result]) -> Iterator[dict[str, Any]]:
        (self._out / PICTURES).mkdir(exist_ok=True)
        progress = Progress("Explaining", len(results))
        for number, result in enumerate(progress.counting(results), 1):
            stem = f"{PICTURES}/eye-{number}"
            entry = {"result": result, "case": result.case, "views": [], "lost": ""}
            try:
                entry |= self._explained(result, stem) if result.probabilities else {}
            except DataError as error:  # The file has changed since it was graded.
                entry["lost"] = str(error)
            left = [it for it in result.case.photographs if it not in result.used][:MAX_VIEWS]
            others = [
                (it, self._thumbnail(it, f"{stem}-other-{n}.jpg")) for n, it in enumerate(left)
            ]
            yield {"lesions": None, "heat": False, "exact": False, **entry, "others": others}

    def _explained(self, result: Result, stem: str) -> dict[str, Any]:
        read, crop = self._grader.reader.read, self._grader.model.recipe.preparation.crop
        pairs = zip(result.used, result.findings, strict=True)
        views = [read(self._root, image, found) if image else None for image, found in pairs]
        views = [self._with_findings(*pair) for pair in zip(views, result.used, strict=True)]
        reasons = self._explainer.explain(views, result)
        shown = []
        for n, (slot, image) in enumerate((s, it) for s, it in enumerate(result.used) if it):
            picture, found = f"{stem}-{slot + 1}.jpg", (view := views[slot]) and view.found
            pixels = prepare(self._root / image, Preparation(_PICTURE_SIDE, crop)).pixels
            Image.fromarray(pixels).save(self._out / picture, quality=88)
            landmarks = {"disc": found.disc, "fovea": found.fovea} if found else {}
            shown.append(
                {
                    "name": image,
                    "picture": picture,
                    "layers": self._layers(reasons, n, pixels, f"{stem}-{slot + 1}"),
                    "quality": result.shown[n].quality,
                    "effect": reasons.views[n] if reasons.views else None,
                    "lacks": [name for name, it in landmarks.items() if not it["found"]],
                }
            )
        lesions = self._lesions(reasons, stem)
        heat = reasons.heat is not None
        return {"views": shown, "lesions": lesions, "heat": heat, "exact": reasons.exact}

    def _with_findings(self, view: View | None, image: str | None) -> View | None:
        if not (self.finder and view and image):
            return view
        shot = take_shot(self._root / image, crop=True, size=self.finder.size)
        return replace(view, found=self.finder.find(shot).found)

    def _layers(self, reasons: Reasons, view: int, picture: Pixels, stem: str) -> dict[str, str]:
        layers = {}
        if reasons.heat is not None:
            lines = drawing.contours(reasons.heat[view], picture)
            layers["heat"] = self._svg(lines, f"{stem}-heat.svg", "heat.svg")
        if reasons.lesions:
            marks = drawing.overlay(reasons.lesions, view, [it.slot for it in reasons.movers])
            layers["marks"] = self._svg(marks, f"{stem}-marks.svg")
        return layers

    def _lesions(self, reasons: Reasons, stem: str) -> dict[str, Any] | None:
        if not (eye := reasons.lesions):
            return None
        chart = drawing.eye_map(eye, [it.slot for it in reasons.movers])
        merged = eye.map.findings.lesions
        movers = [
            {
                "type": LESIONS[int(merged.type[0, slot])],
                "effect": effect,
                "alone": alone,
                "views": int((eye.map.slot == slot).sum()),
            }
            for slot, effect, alone in reasons.movers
        ]
        return {
            "map": chart and self._svg(chart, f"{stem}-map.svg"),
            "counts": drawing.lesion_counts(eye),
            "by_type": reasons.by_type,
            "movers": movers,
        }

    def _svg(self, content: drawing.Drawing, name: str, template: str = "drawing.svg") -> str:
        text = self.templates.get_template(template).render(side=drawing.SIDE, **content)
        (self._out / name).write_text(text, encoding="utf-8")
        return name

    def _thumbnail(self, image: str, name: str) -> str | None:
        """Of a picture that was not graded, so that one can see why."""
        try:
            if not (path := self._root / image).is_file():
                return None
            picture = Image.fromarray(np.asarray(read_picture(path, _REFUSED_SIDE)))
        except (DataError, OSError, MemoryError):
            return None
        picture.thumbnail((_REFUSED_SIDE, _REFUSED_SIDE))
        picture.save(self._out / name)
        return name
