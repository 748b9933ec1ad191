"""Using a report's page as a reader does, and finding what a reader could not see."""

import shutil
from contextlib import contextmanager

import pytest

# Lists whatever reaches past the window, past its own drawing or its table's box, or is cut short with an ellipsis.
_CLIPPED = """() => {
  const found = [], width = document.documentElement.clientWidth;
  const outside = (inner, outer) => Math.max(
    outer.left - inner.left, inner.right - outer.right, outer.top - inner.top, inner.bottom - outer.bottom) > 1;
  if (document.documentElement.scrollWidth > width) found.push("the page scrolls sideways");
  for (const node of document.querySelectorAll("main :is(svg, canvas, table, td, select, p, summary, li)")) {
    if (!node.checkVisibility()) continue;
    const box = node.getBoundingClientRect(), where = `${node.closest("figure")?.id}: ${node.tagName}`;
    if (box.left < 0 || box.right > width) found.push(`${where} leaves the window`);
    if (node.matches("td") && node.scrollWidth > node.clientWidth + 1) found.push(`${where} ${node.textContent}`);
    for (const text of node.matches("svg") ? node.querySelectorAll("text") : []) {
      const ink = text.getBoundingClientRect(), isShown = ink.width && text.getAttribute("opacity") !== "0";
      if (isShown && (outside(ink, box) || /[^ ]…$/.test(text.textContent))) found.push(`${where} ${text.textContent}`);
    }
  }
  return found;
}"""
_TOOLTIP_FITS = """() => {
  const tip = document.getElementById("tooltip"), box = tip.getBoundingClientRect(), root = document.documentElement;
  const inside = box.left >= 0 && box.top >= 0 && box.right <= root.clientWidth && box.bottom <= root.clientHeight;
  return box.width > 0 && inside && tip.scrollWidth <= tip.clientWidth;
}"""
PRINTED_WIDTH = 680  # A4 within the page's margins, in pixels.


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def ready(page):
    page.wait_for_selector("body[data-ready]", timeout=120_000)
    return page


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach((fold) => (fold.open = true))")
    return page


def choose(figure, name, option):
    figure.locator(f"select[name='{name}']").select_option(option)
    figure.and_(figure.page.locator("[aria-busy='false']")).wait_for()


def as_printed(page):
    page.set_viewport_size({"width": PRINTED_WIDTH, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    return page


def on_a_phone(page):
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("document.querySelector('.chart').style.getPropertyValue('--drawn') < 330")
    return unfold(ready(page))


def clipped(page):
    return page.evaluate(_CLIPPED)


@contextmanager
def touch_screen(browser, path):
    """The page on a phone that has no mouse, with every section open."""
    with browser.new_context(viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(path.resolve().as_uri())
        yield unfold(ready(page))


def centre_in_view(mark):
    """Scroll to a chart's mark, and give its centre in the window."""
    mark.evaluate("node => node.scrollIntoView({block: 'center'})")
    mark.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    box = mark.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def tooltip_over(mark):
    """The text of the tooltip with the pointer on a chart's mark. It must be whole, and inside the window."""
    mark.page.mouse.move(*centre_in_view(mark), steps=2)
    assert mark.page.evaluate(_TOOLTIP_FITS)
    return mark.page.locator("#tooltip").inner_text()


def tooltip_after_tap(mark):
    """As `tooltip_over`, once a finger has touched the mark and left it."""
    mark.page.touchscreen.tap(*centre_in_view(mark))
    mark.page.wait_for_function(_TOOLTIP_FITS, timeout=5000)
    return mark.page.locator("#tooltip").inner_text()


def saved(figure, form):
    with figure.page.expect_download() as download:
        figure.get_by_role("button", name=form, exact=True).first.click()
    return download.value.path().read_bytes()
