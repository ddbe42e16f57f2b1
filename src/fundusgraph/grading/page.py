"""Writing index.html, which explains each grade and needs no network, and its pictures."""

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
from fundusgraph.data.outputs import PICTURES
from fundusgraph.data.preparation import prepare
from fundusgraph.grading import drawing
from fundusgraph.grading.cases import GradingInputs, printable
from fundusgraph.grading.explainer import Explainer, EyeExplanation
from fundusgraph.grading.grader import Grader
from fundusgraph.grading.output import PAGE
from fundusgraph.grading.photographs import View
from fundusgraph.grading.results import Result
from fundusgraph.grading.validation import caveats, headline
from fundusgraph.metrics.calibration import first_referable
from fundusgraph.reporting.card import card_facts
from fundusgraph.reporting.templating import environment
from fundusgraph.segmentation.image import load_image
from fundusgraph.segmentation.predictor import ready_predictor
from fundusgraph.study.recipe import Preparation

_PICTURE_SIDE, _REFUSED_SIDE = 1024, 240


def write_page(
    out: Path,
    results: Sequence[Result],
    inputs: GradingInputs,
    grader: Grader,
    scores: dict[str, Any] | None,
    warnings: Sequence[str],
) -> None:
    """Write the page one eye at a time, with the most urgent eye first."""
    builder, grades = _PageBuilder(out, inputs.root, grader), grader.model.grades
    stream = builder.templates.get_template("index.html").generate(
        eyes=builder.entries(sorted(results, key=lambda result: result.urgency, reverse=True)),
        total=len(results),
        referable=sum(bool(result.referable) for result in results),
        statuses=Counter(result.status for result in results),
        grades=grades,
        referable_from=grades[first_referable(len(grades))],
        grader=grader,
        lesion_types=LESIONS if grader.model.segmenters or builder.predictor else (),
        warnings=warnings,
        notes=inputs.notes,
        scores=scores and [headline(scores), *caveats(scores)],
        scored=scores and scores["samples"],
        cards=[
            (model.record["run"], card_facts(model.record, model.card)) for model in grader.models
        ],
        version=__version__,
    )
    with atomic_file(out / PAGE) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(map(printable, stream))


class _PageBuilder:
    """Builds each eye's entry on the page, and saves its pictures.

    Pictures are named by number, so that no name of the user's becomes a path or an address.
    """

    def __init__(self, out: Path, root: Path, grader: Grader) -> None:
        self._out, self._root, self._grader = out, root, grader
        self._explainer = Explainer(grader)
        model = grader.model
        # The ready segmenters know real eyes, and would find nothing of use in other pictures.
        lent = model.fundus and model.recipe.preparation.crop and not model.record["synthetic"]
        self.predictor = ready_predictor(grader.hardware) if lent and not model.segmenters else None
        self.templates = environment("fundusgraph.grading")

    def entries(self, results: Sequence[Result]) -> Iterator[dict[str, Any]]:
        """Yield the template's values for each eye."""
        (self._out / PICTURES).mkdir(exist_ok=True)
        progress = Progress("Explaining", len(results))
        for number, result in enumerate(progress.counting(results), 1):
            stem = f"{PICTURES}/eye-{number}"
            entry = {"result": result, "case": result.case, "views": [], "lost": ""}
            try:
                entry |= self._explained(result, stem) if result.probabilities else {}
            except DataError as error:  # The file has changed since it was graded.
                entry["lost"] = str(error)
            left = [file for file in result.case.photographs if file not in result.used][:MAX_VIEWS]
            others = [(f, self._thumbnail(f, f"{stem}-other-{n}.jpg")) for n, f in enumerate(left)]
            yield {"lesions": None, "heat": False, "exact": False, **entry, "others": others}

    def _explained(self, result: Result, stem: str) -> dict[str, Any]:
        """Explain one graded eye, and save its photographs and their overlays."""
        read, crop = self._grader.reader.read, self._grader.model.recipe.preparation.crop
        pairs = zip(result.used, result.findings, strict=True)
        views = [read(self._root, image, found) if image else None for image, found in pairs]
        views = [self._with_findings(*pair) for pair in zip(views, result.used, strict=True)]
        explanation = self._explainer.explain(views, result)
        shown = []
        for n, (slot, image) in enumerate((s, used) for s, used in enumerate(result.used) if used):
            picture, found = f"{stem}-{slot + 1}.jpg", (view := views[slot]) and view.found
            pixels = prepare(self._root / image, Preparation(_PICTURE_SIDE, crop)).pixels
            Image.fromarray(pixels).save(self._out / picture, quality=88)
            landmarks = {"disc": found.disc, "fovea": found.fovea} if found else {}
            shown.append(
                {
                    "name": image,
                    "picture": picture,
                    "layers": self._layers(explanation, n, pixels, f"{stem}-{slot + 1}"),
                    "quality": result.graded_views[n].quality,
                    "effect": explanation.views[n] if explanation.views else None,
                    "lacks": [name for name, point in landmarks.items() if not point["found"]],
                }
            )
        lesions = self._lesions(explanation, stem)
        heat = explanation.heat is not None
        return {"views": shown, "lesions": lesions, "heat": heat, "exact": explanation.exact}

    def _with_findings(self, view: View | None, image: str | None) -> View | None:
        """Add the ready segmenters' findings to a view, if the model has no segmenters."""
        if not (self.predictor and view and image):
            return view
        fundus_image = load_image(self._root / image, crop=True, size=self.predictor.size)
        return replace(view, found=self.predictor.find(fundus_image).found)

    def _layers(
        self, explanation: EyeExplanation, view: int, picture: Pixels, stem: str
    ) -> dict[str, str]:
        """Save one view's heat map and lesion marks, and return their file names."""
        layers = {}
        if explanation.heat is not None:
            lines = drawing.contours(explanation.heat[view], picture)
            layers["heat"] = self._svg(lines, f"{stem}-heat.svg", "heat.svg")
        if explanation.lesions:
            marks = drawing.overlay(explanation.lesions, view, explanation.slots)
            layers["marks"] = self._svg(marks, f"{stem}-marks.svg")
        return layers

    def _lesions(self, explanation: EyeExplanation, stem: str) -> dict[str, Any] | None:
        """Return the eye's lesion map, counts and attributions, or None without findings."""
        if not (eye := explanation.lesions):
            return None
        chart = drawing.eye_map(eye, explanation.slots)
        merged = eye.map.findings.lesions
        attributions = [
            {
                "type": LESIONS[int(merged.type[0, slot])],
                "effect": effect,
                "alone": alone,
                "views": int((eye.map.slot == slot).sum()),
            }
            for slot, effect, alone in explanation.attributions
        ]
        return {
            "map": chart and self._svg(chart, f"{stem}-map.svg"),
            "counts": drawing.lesion_counts(eye),
            "by_type": explanation.by_type,
            "attributions": attributions,
        }

    def _svg(self, content: drawing.Drawing, name: str, template: str = "drawing.svg") -> str:
        """Render a drawing to an SVG file, and return its name."""
        text = self.templates.get_template(template).render(side=drawing.SIDE, **content)
        (self._out / name).write_text(text, encoding="utf-8")
        return name

    def _thumbnail(self, image: str, name: str) -> str | None:
        """Save a thumbnail of a picture that was not graded, and return its name if that worked."""
        try:
            if not (path := self._root / image).is_file():
                return None
            picture = Image.fromarray(np.asarray(read_picture(path, _REFUSED_SIDE)))
        except (DataError, OSError, MemoryError):
            return None
        picture.thumbnail((_REFUSED_SIDE, _REFUSED_SIDE))
        picture.save(self._out / name)
        return name
