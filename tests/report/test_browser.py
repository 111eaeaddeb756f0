"""Both pages, driven as a reader would drive them."""

import shutil

import polars as pl
import pytest

from downslope import DescentWarning, LinearClassifier, fit_curve
from downslope.report.lesson import write_lesson

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect

HOSTILE = "</script><b>x"
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
BALL = "chart => chart.data.find(trace => trace.meta === 'ball').x[0]"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH; install it to test the pages in a browser")
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens what a function writes. A console error, or a request for anything else, fails the test."""
    page, path, troubles = browser.new_page(), tmp_path / "page.html", []
    page.set_default_timeout(90_000)
    page.on("console", lambda message: message.type in ("error", "warning") and troubles.append(message.text))
    page.on("pageerror", troubles.append)
    page.on(
        "request",
        lambda request: request.url.startswith((path.as_uri(), "data:")) or troubles.append(request.url),
    )

    def visit(write, *arguments, motion="reduce", width=1280, wait="body[data-ready]"):
        write(path, *arguments)
        page.emulate_media(reduced_motion=motion)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        page.wait_for_selector(wait)
        return page

    yield visit
    page.close()
    assert troubles == []


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def test_a_report_plays_by_itself_and_obeys_buttons_keys_and_the_slider(visit, deliveries):
    page = visit(
        deliveries.descend(6, fixed=["b"], learning_rate=0.1, epochs=3).report, motion="no-preference"
    )
    chart, now, where = (
        page.locator("[data-name=curve] .chart"),
        page.locator("[aria-current]"),
        page.locator(".where"),
    )
    expect(where).to_have_text("Epoch 3")
    page.keyboard.press("Home")
    assert chart.evaluate(BALL) == 0
    left = chart.locator(".trace").last.locator(".point").bounding_box()["x"]
    press(page, "Step")
    expect(now).to_contain_text("= 7.90")
    page.wait_for_function(f"chart => Math.abs(({BALL})(chart) - 7.9) < 0.001", arg=chart.element_handle())
    assert chart.locator(".trace").last.locator(".point").bounding_box()["x"] > left + 30
    page.keyboard.press("ArrowRight")
    expect(now).to_contain_text("= 10.70")
    page.locator(".scrub").fill("0")
    expect(where).to_have_text("Start")
    labels = page.locator(".main").evaluate("play => [1, 2].map(() => (play.click(), play.textContent))")
    assert labels == ["Pause", "Play"]
    page.locator("h1").click()
    page.keyboard.press("Space")
    expect(where).to_have_text("Epoch 3")


def test_a_diverged_report_stands_still_under_reduced_motion_and_fits_a_phone(visit, deliveries):
    with pytest.warns(DescentWarning):
        run = deliveries.descend(6, fixed=["b"], learning_rate=0.35, epochs=20)
    page = visit(run.report, width=360)
    assert page.locator(".main").inner_text() == "Play"
    expect(page.locator("h1")).to_contain_text("Diverged")
    expect(page.locator(".now")).to_contain_text("-1224.61")
    expect(page.locator("[data-name=curve]")).to_contain_text("off the chart")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.set_viewport_size({"width": 600, "height": 800})
    page.wait_for_function("() => document.querySelector('.chart').layout.width > 500")


def test_names_of_columns_and_classes_stay_text(visit, r):
    X = pl.DataFrame({HOSTILE: r.normal(size=80), '<a href="x">&amp;': r.normal(size=80)})
    y = pl.Series("<i>y", r.choice(["<b>no", "<img src=x>"], 80))
    page = visit(LinearClassifier().fit(X, y).report, X, y)
    boundary = page.locator("[data-name=boundary]")
    expect(boundary.locator(".xtitle")).to_have_text(HOSTILE)
    expect(boundary.locator(".ytitle")).to_have_text('<a href="x">&amp;')
    expect(boundary.locator(".legendtext")).to_have_text(["<b>no", "<img src=x>"])
    expect(page.get_by_role("rowheader", name=HOSTILE, exact=True).first).to_be_visible()
    assert page.locator("main a, main img, main i, th b, tspan[style*=bold]").count() == 0


def test_a_models_long_names_differ_on_a_phone_and_show_whole_on_hover(visit, r):
    answers = [f"I was satisfied, all things told, with the {each} overall" for each in ("<b>food", "room")]
    X = pl.DataFrame({"answer": r.choice(answers, 80), "x": r.normal(size=80)})
    y = (X["answer"] == answers[0]).to_numpy() * 3 + r.logistic(size=80) > 1.5
    page = visit(LinearClassifier().fit(X, y).report, X, y, width=360)
    levels = page.locator("[data-name=levels]")
    expect(levels.locator(".ytick")).to_contain_text(["<b>food", "room"])
    levels.locator(".point").first.hover(force=True)
    expect(levels.locator(".hovertext")).to_contain_text("I was satisfied, all things told, with the")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_curve_is_drawn_first_and_fits_a_phone(visit, r):
    x = r.uniform(1e9, 1e9 + 10, 30)
    y = x - 1e9 + r.normal(0, 0.01, 30)
    fit = fit_curve(lambda x, centre: x[HOSTILE] - centre, {HOSTILE: x}, y, [1e9], sigma=0.01)
    page = visit(fit.report, width=360)
    first = page.locator("figure").first
    expect(first.locator(".xtitle")).to_have_text(HOSTILE)
    expect(first.locator(".errorbar")).to_have_count(30)
    expect(page.locator(".values td")).to_contain_text("± 0.0018")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.set_viewport_size({"width": 600, "height": 800})
    page.wait_for_function("() => document.querySelector('.chart').layout.width > 500")


def test_a_run_in_a_notebook_draws_inside_its_frame(visit, deliveries):
    cell = deliveries.descend(learning_rate=0.1, epochs=3)._repr_html_()
    page = visit(lambda path: path.write_text(f"<meta charset=utf-8>{cell}", encoding="utf-8"), wait="iframe")
    expect(page.frame_locator("iframe").locator("[data-name=contours] .contourlevel").first).to_be_attached()
    page.wait_for_function("() => document.querySelector('iframe').offsetHeight > 900")


def test_the_lesson_steps_diverges_and_checks_answers(visit):
    page = visit(write_lesson)
    assert page.locator(".chart:visible").count() == page.locator(".js-plotly-plot:visible").count() > 20
    step = page.locator("#step")
    press(step, "Step")
    expect(step.locator("[aria-current]")).to_contain_text("= 7.90")
    assert step.locator("[data-name=curve] .chart").evaluate(BALL) == pytest.approx(7.9, abs=0.001)
    page.keyboard.press("ArrowRight")
    expect(step.locator(".where")).to_have_text("Epoch 2")

    page.get_by_label("Learning rate").fill("8")
    expect(page.locator("#rate output")).to_have_text("0.35")
    expect(page.locator("#rate .finding:visible")).to_contain_text("Diverged")
    expect(page.locator("#rate .choice:visible")).to_contain_text("off the chart")
    expect(page.locator("#rate .verdict:visible")).to_contain_text("Diverges")
    page.locator("#scale .scrub:visible").fill("3")
    expect(page.locator("#scale .choice:visible [data-name=contours]")).to_contain_text("off the chart")
    page.get_by_label("Standardised").check()
    bowl = page.locator("#scale .choice:visible .contourlevel").first.bounding_box()
    assert bowl["width"] == pytest.approx(bowl["height"], rel=0.05)
    page.get_by_label("No rate given").check()
    expect(page.locator("#scale .finding:visible")).to_contain_text("Reached the bottom")

    typed, picked = page.locator(".exercise").all()[:2]
    for answer, reply in [("0", "Not yet"), ("four", "Not yet"), (" 4,0", "Right"), ("w = 4", "Right")]:
        typed.locator("input").fill(answer)
        expect(typed.locator(".reply")).to_be_empty()
        press(typed, "Check")
        expect(typed.locator(".reply")).to_contain_text(reply)
    picked.get_by_text("Show the worked answer").click()
    expect(picked.get_by_text("downhill is to the left")).to_be_visible()
    for answer, reply in [("larger", "Not yet"), ("smaller", "Right")]:
        picked.get_by_label(answer).check()
        press(picked, "Check")
        expect(picked.locator(".reply")).to_contain_text(reply)


def test_the_lesson_on_own_columns_keeps_their_names_as_text(visit, r):
    x = r.uniform(0, 3, 50)
    page = visit(
        write_lesson, x, 2 * x + r.normal(size=50), HOSTILE, "<i>y", width=360, wait="#nudge .xtitle"
    )
    expect(page.locator("#nudge .xtitle").first).to_have_text(HOSTILE)
    expect(page.locator("#nudge > p").first).to_contain_text(f"which is <i>y, from x, which is {HOSTILE},")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
