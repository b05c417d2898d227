import numpy as np
import pytest
from msgspec.structs import replace

import askworld
from askworld.report.results import BootstrapEstimate, BudgetCurves
from tests.ballots import witnessed
from tests.worlds import recording_of

RESOURCE, MODEL = "<img src=x onerror=alert(1)>\x1b[2J", "_$a^$ </text><i>"


def evaluated(price, seconds):
    rng = np.random.default_rng(0)
    truth = rng.random(600) < 0.5
    scores = {RESOURCE: 10 * truth + rng.normal(size=600), "noise": rng.normal(size=600)}
    recording = recording_of(truth, scores, price=dict.fromkeys(scores, price), seconds=dict.fromkeys(scores, seconds))
    return askworld.evaluate(recording, {MODEL: askworld.train(recording, "value-iteration")})


@pytest.fixture(scope="module")
def evaluation():
    return evaluated(price=1.0, seconds=0.01)


def test_the_page_says_which_budget_and_which_resources(evaluation, browse, tmp_path):
    evaluation.save(tmp_path / "report.html")
    page = browse(tmp_path / "report.html")
    assert page.locator("dd").first.inner_text() == "--max-spend 1"
    assert page.locator("tr", has_text="earns its price").locator("td").first.text_content() == RESOURCE
    assert "not polled" in page.locator("tr", has_text="noise").inner_text()
    assert page.locator("img, i, script").count() == 0

    figures = page.locator("figure svg").all()
    assert len(figures) == 5
    assert all(figure.bounding_box()["height"] > 200 for figure in figures)
    assert {MODEL, "fan-out", "waterfall", "greedy-miser"} <= set(figures[0].locator("text").all_text_contents())
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_a_name_cannot_control_the_terminal(evaluation):
    assert "\x1b" not in str(evaluation)
    assert r"<img src=x onerror=alert(1)>\x1b[2J  earns its price" in str(evaluation)


@pytest.mark.filterwarnings("error")
def test_free_and_instant_resources_still_make_a_report(tmp_path):
    evaluated(price=0.0, seconds=0.0).save(tmp_path / "report.html")
    assert "no spending limit" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_values_and_their_predicates_stay_text(browse, tmp_path):
    world = witnessed({RESOURCE: 0.8, "other": 0.7}, count=600, choices=(RESOURCE, MODEL, "<b>"), predicate=RESOURCE)
    askworld.evaluate(world, askworld.train(world, "waterfall")).save(tmp_path / "report.html")
    page = browse(tmp_path / "report.html")
    assert page.locator("img, i, b, script").count() == 0
    assert page.locator("table").last.locator("td").first.text_content() == RESOURCE
    assert "Accuracy" in page.locator("dt").all_text_contents()
    assert "Precision against coverage of values" in " ".join(page.locator("figcaption").all_text_contents())


@pytest.mark.parametrize(
    ("curves", "sentence"),
    [
        (
            {"dear": [(1, 0.5), (9, 1)], "cheap": [(1, 0.8), (5, 1)]},
            "baseline, cheap, matches that for 3, which is 1.50",
        ),
        ({"low": [(1, 0.5)], "near": [(4, 0.85), (9, 0.85)]}, "the strongest, near, reaches 0.850 for 4."),
    ],
)
def test_the_headline_names_the_strongest_baseline(evaluation, curves, sentence):
    def point(spend, quality):
        return replace(model.chosen, spend=BootstrapEstimate(*[spend] * 3), quality=BootstrapEstimate(*[quality] * 3))

    (model,) = evaluation.models
    baselines = [BudgetCurves(name, [point(*each) for each in points], []) for name, points in curves.items()]
    model = replace(model, chosen=point(2, 0.9), by_spend=[point(2, 0.9)])
    assert sentence in " ".join(str(replace(evaluation, models=[model], baselines=baselines)).split())
