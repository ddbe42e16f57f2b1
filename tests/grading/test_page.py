"""index.html in Chromium, from the disk and without a network."""

import shutil
from dataclasses import replace
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

from fundusgraph.data.preparation import prepare
from fundusgraph.grading import Reading
from fundusgraph.grading.explainer import Explainer
from fundusgraph.grading.intake import read_input
from fundusgraph.grading.page import write_page
from tests.grading.conftest import model_of
from tests.grading.test_explainer import opened

HOSTILE = "<img src=x onerror=document.title=1>&amp;\"'<script>#%20?.png"


@pytest.fixture
def visit():
    """Gives the page, with a list of its `requests`. Any error on it fails the test."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs chromium")
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)

        def run(folder, **options):
            page = browser.new_context(offline=True, **options).new_page()
            page.requests = []
            page.on("request", lambda request: page.requests.append(request.url))
            page.on("requestfailed", lambda request: faults.append(request.url))
            page.on("pageerror", faults.append)
            page.goto((folder / "index.html").as_uri())
            return page

        yield run
    assert not faults


def shown(page):
    return page.locator(".eye:visible .id").all_text_contents()


def load_every_picture(page):
    """A picture that cannot be decoded is an error."""
    return page.evaluate(
        """async () => (await Promise.all(
            [...document.images].map((it) => { it.loading = "eager"; return it.decode(); })
        )).length"""
    )


def test_the_page_of_a_lesion_graph(whole_eye, photographs, command, visit, tmp_path):
    shutil.copy(photographs / "1_left_1.png", photographs / HOSTILE)
    (photographs / "empty.jpg").touch()
    result = command(model_of(whole_eye, "eyegraph"), photographs, page=True)
    shutil.rmtree(photographs)
    folder = result.out.rename(tmp_path / "moved #1")
    page = visit(folder)
    assert page.title() == "Grades of 6 eyes"
    assert "research software, and not a medical device" in page.inner_text(".notice")
    assert "SYNTHETIC" in page.inner_text(".notice")
    assert sorted(shown(page)) == sorted(result.rows)
    assert page.locator("script").count() == 1

    page.check("[name=unfolded]")
    assert load_every_picture(page) == len(list(folder.glob("pictures/*"))) > 18
    assert all(url.startswith(folder.as_uri()) for url in page.requests)
    row, eye = result.rows["2_left"], page.locator(".eye", has_text="2_left")
    assert f"{row['prediction']} {row['grade_name']}" in eye.locator("summary").text_content()
    assert [eye.locator(selector).count() for selector in (".stack", ".layer", ".map")] == [3, 2, 1]
    assert eye.locator(".counts tbody th").all_text_contents()[1] == "Haemorrhages"

    page.uncheck("[name=marks]")
    assert not page.locator(".layer:visible").count()
    small = eye.locator(".stack").first.bounding_box()["width"]
    eye.locator(".stack").first.click()
    assert eye.locator(".stack").first.bounding_box()["width"] > 1.5 * small
    page.fill("[name=words]", "1_LEFT")
    assert shown(page) == ["1_left"]
    page.check("[value=ungradable]")
    assert page.is_visible("#nothing")
    page.fill("[name=words]", "")
    assert shown(page) == ["empty.jpg"]


def test_the_page_of_a_model_without_lesions_on_a_telephone(model, photographs, command, visit):
    result = command(model, photographs, page=True)
    page = visit(result.out, viewport={"width": 380, "height": 700}, java_script_enabled=False)
    assert page.locator(".layer[src$='heat.svg']").count() == 8
    assert page.locator("figcaption", has_text="Alone:").count() == 8
    assert not page.locator(".counts").count()
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_the_validation_report_opens_from_the_page_and_fits_a_telephone(
    model, photographs, command, visit
):
    rows = [f"{name}_left_1.png,{grade},{'long' * 30}" for name, grade in ((1, 0), (2, 4))]
    (table := photographs / "eyes.csv").write_text("\n".join(["image,grade,site", *rows]))
    result = command(model, table, "--by=site", page=True)
    page = visit(result.out, viewport={"width": 390, "height": 700})
    page.click("text=Read the validation report")
    assert page.title() == "Validation on 2 eyes"
    assert load_every_picture(page) == page.locator(".misses figure").count()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_thousand_eyes_are_in_order_and_load_few_pictures(
    model, photographs, tmp_path, visit, monkeypatch
):
    grader = opened(model)
    inputs = read_input(photographs / "1_left_1.png", grader.model, Reading())
    (one,) = grader.grade(inputs)
    results = [
        replace(
            one,
            case=replace(one.case, id=str(n)),
            probabilities=(1 - n / 1000, 0, 0, 0, n / 1000),
            referable=n > 300,
            status="ok",
        )
        for n in range(1000)
    ]
    # All the eyes show one photograph, so it is explained and prepared only once.
    view = grader.reader.read(inputs.root, *one.used)
    explanation = Explainer(grader).explain([view], one)
    monkeypatch.setattr(Explainer, "explain", lambda *_: explanation)
    monkeypatch.setattr(grader.reader, "read", lambda *_: view)
    monkeypatch.setattr("fundusgraph.grading.page.prepare", cache(prepare))
    write_page(tmp_path, results, inputs, grader, None, [])
    page = visit(tmp_path)
    assert shown(page) == [str(n) for n in reversed(range(1000))]
    page.check("[name=unfolded]")
    page.locator(".eye").last.locator(".stack").scroll_into_view_if_needed()
    page.wait_for_function("document.querySelector('.eye:last-child img').naturalWidth")
    assert len(page.requests) < 100
