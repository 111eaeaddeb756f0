"""The pages in Firefox. Playwright drives only its own build of that, so these go through Selenium."""

import shutil

import numpy as np
import pytest

from downslope import LinearRegressor, fit_curve, minimize
from downslope.report.lesson import write_lesson

pytestmark = pytest.mark.filterwarnings("ignore::downslope.DescentWarning")

X = np.linspace(0, 5, 30)
Y = 3 * np.exp(-X) + np.sin(40 * X) / 20
PAGES = {
    "function": lambda path: minimize(lambda p: np.sum(p**4 - 3 * p**2 + p), [1, 1], starts=6).report(path),
    "model": lambda path: LinearRegressor().fit(X[:, None], Y).report(path, X[:, None], Y),
    "curve": lambda path: fit_curve(lambda x, a, b: a * np.exp(-b * x), X, Y, [1, 1]).report(path),
}
UNDRAWN = (
    "return [...document.querySelectorAll('.chart')].filter(c => c.offsetParent && !c.querySelector('svg'))"
)


@pytest.fixture(scope="module")
def firefox():
    program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("firefox and geckodriver are not both on PATH")
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program, True
    options.add_argument("-headless")
    options.set_preference("ui.prefersReducedMotion", 1)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.implicitly_wait(90)
        yield browser


@pytest.fixture
def visit(firefox, tmp_path):
    """Opens what a function writes, and gives a way to find its elements. A script's error fails the test."""
    errors = []
    listener = firefox.script.add_javascript_error_handler(lambda error: errors.append(error.text))

    def visit(write, width):
        write(tmp_path / "page.html")
        size = {"width": width, "height": 800}
        firefox.browsing_context.set_viewport(context=firefox.current_window_handle, viewport=size)
        firefox.get((tmp_path / "page.html").as_uri())
        firefox.find_element("css selector", "body[data-ready]")
        assert firefox.execute_script(UNDRAWN) == []
        assert firefox.execute_script("return document.documentElement.scrollWidth") <= width
        return lambda selector: firefox.find_element("css selector", selector)

    yield visit
    firefox.script.remove_javascript_error_handler(listener)
    assert errors == []


@pytest.mark.parametrize(("name", "width"), [("function", 1280), ("model", 360), ("curve", 360)])
def test_a_report_is_drawn(visit, name, width):
    assert visit(PAGES[name], width)(".chart .xtitle").get_attribute("textContent")


def test_the_lesson_obeys_its_controls_on_a_phone(visit):
    from selenium.webdriver import Keys

    find = visit(write_lesson, 360)
    find("#step [data-do=step]").click()
    assert "= 7.90" in find("#step .now").text
    find("#step [data-do=step]").send_keys(Keys.END)
    assert find("#step .where").text == "Epoch 10"
    find("#rate .pick input").send_keys(Keys.END)
    assert find("#rate .verdicts").text.startswith("Diverges")
    find("#scale .scrub").send_keys(Keys.END)
    assert "off the chart" in find("#scale [data-name=contours]").text
    find(".exercise input").send_keys("w = 4", Keys.ENTER)
    assert "Right" in find(".exercise .reply").text
