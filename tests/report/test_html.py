"""The HTML report, in a real browser."""

import shutil
from pathlib import Path

import pytest
from helpers import BERT, CHECKOUT, INSTRUCT, auto_tokenizer, chat, write
from hostile import ATTACKS, write_hostile
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")]

TAIL = (
    " We tried it on roses, ferns, figs, lemons and herbs for a year, and not one of them came to any harm."
)
ROWS = [chat(f"Is Hydrovexa {n} safe?", "Yes, it  is\xa0safe." + TAIL[: 9 * n].rstrip()) for n in range(12)]
# The lowest contrast of any text with the nearest background behind it, as WCAG measures it.
CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => channels(colour).slice(0, 3).map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, at) => sum + c * [0.2126, 0.7152, 0.0722][at], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return channels(colour)[3] === 0 ? behind(node.parentElement) : colour;
  };
  const texts = [...document.body.querySelectorAll(":not(script, title, option)")]
    .filter((node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim()));
  const ratios = texts.map((node) => {
    const style = getComputedStyle(node);
    const ratio = light(node instanceof SVGElement ? style.fill : style.color) / light(behind(node));
    return Math.max(ratio, 1 / ratio);
  });
  return [Math.min(...ratios), light(behind(document.body))];
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def opened(browser, tokcheck):
    """Each page must also have made no request, and have logged no error."""
    events = []

    def open_report(path, *flags, **options):
        assert tokcheck("lint", path, "-o", "report.html", *flags).status < 2
        page = browser.new_page(**options)
        page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(error))
        page.goto(Path("report.html").absolute().as_uri())
        return page

    yield open_report
    for context in browser.contexts:
        context.close()
    assert events == []


@pytest.fixture
def page(opened):
    return lambda **options: opened(write("a.jsonl", ROWS), "-m", INSTRUCT, "--max-length", 70, **options)


def shown_rules(page):
    return {group.get_attribute("data-rule") for group in page.locator(".group:visible").all()}


def test_it_says_what_the_json_report_says(page, tokcheck):
    page = page()
    report = tokcheck("lint", "a.jsonl", "-m", INSTRUCT, "--max-length", 70, "--format", "json").json
    summary = report["summary"]
    assert page.inner_text("#verdict").startswith(f"Failed: {summary['errors']} errors")
    assert (shown_rules(page), page.locator(".finding").count()) == (
        set(summary["by_rule"]),
        len(report["findings"]),
    )
    assert page.locator('[data-rule="whitespace/unusual-space"] mark').first.text_content() == "<U+00A0>"
    assert page.text_content("#limit") == "limit 70"
    line = page.locator("line.limit").bounding_box()
    for kind, side in (("bar", -1), ("over", 1)):
        boxes = [bar.bounding_box() for bar in page.locator(f"rect.{kind}").all()]
        assert {1 if box["x"] + box["width"] / 2 > line["x"] else -1 for box in boxes} == {side}
    assert page.locator("#ranks .curve").bounding_box()["height"] > 50
    assert (page.locator("#terms").count(), "$" in page.inner_text("#cost")) == (0, True)


def test_it_opens_on_what_matters_and_draws_no_limit_beyond_the_axis(opened):
    pairs = [
        {"question": "Is Hydrovexa safe?", "answer": "It\xa0is safe."},
        *[{"question": "Why?", "answer": "So."}] * 3,
    ]
    page = opened(write("a.jsonl", pairs), "-m", INSTRUCT, "--terms", write("terms.txt", "Hydrovexa"))
    assert [each.get_attribute("data-rule") for each in page.locator(".group[open]").all()] == [
        "dataset/duplicate"
    ]
    assert (page.inner_text("#verdict code"), "`" in page.inner_text("body")) == ("tokcheck prepare", False)
    assert (page.locator("#limit").count(), "limit of 8,192" in page.inner_text("#lengths")) == (0, True)
    assert "Hydrovexa" in page.inner_text("#terms")


def cells(page, table):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"#{table} tr").all()[1:]]


def test_it_shows_classes_contamination_and_a_mix(opened, tokcheck):
    shutil.copytree(CHECKOUT / "examples", "examples")
    page = opened("examples/reviews.csv", "-m", BERT)
    assert cells(page, "classes") == [["good", "1", "3", " 60.0%"], ["bad", "0", "2", " 40.0%"]]
    assert page.locator("#samples .note").first.inner_text() == "Label: good"
    sources = "examples/support.jsonl", "examples/manual.csv", "--eval", "examples/held-out.jsonl"
    page = opened(*sources)
    assert cells(page, "held-out") == [["examples/held-out.jsonl", "2", "2", "1", " 50.0%"]]
    assert [row[:2] for row in cells(page, "sources")] == [[sources[0], "8"], [sources[1], "6"]]
    report = tokcheck("prepare", *sources, "--mix", "50,50", "-o", "out", "--format", "html").out
    page.goto(write("mix.html", report).absolute().as_uri())
    assert [row[-2:] for row in cells(page, "mix")] == [["42", " 50.0%"]] * 2


def test_a_sample_has_the_tokenizers_boundaries_and_the_loss(page):
    sample, tokenizer = page().locator("#samples details").first, auto_tokenizer(INSTRUCT)
    ids = tokenizer.apply_chat_template(ROWS[0]["messages"])["input_ids"]
    pieces = [tokenizer.decode([id]).replace("\n", "↵").replace("\xa0", "<U+00A0>") for id in ids]
    assert sample.locator(".tokens span").all_text_contents() == pieces
    assert "".join(sample.locator(".loss").all_text_contents()) == "Yes, it  is<U+00A0>safe.<|im_end|>"


def test_findings_are_filtered_by_severity_and_rule(page):
    page = page()
    page.uncheck("input[value=info]")
    page.uncheck("input[value=error]")
    assert shown_rules(page) == {"whitespace/unusual-space"}
    page.select_option("select", "whitespace/repeated")
    assert (shown_rules(page), page.is_visible("#none")) == (set(), True)
    page.check("input[value=info]")
    assert (shown_rules(page), page.locator(".finding:visible").count()) == ({"whitespace/repeated"}, 5)
    page.click(".group:visible .more summary")
    assert page.locator(".finding:visible").count() == len(ROWS)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_readable_in_both_schemes_and_on_a_phone(page, scheme):
    page = page(color_scheme=scheme, viewport={"width": 400, "height": 800})
    contrast, background = page.evaluate(CONTRAST)
    assert (contrast >= 4.5, background > 0.5) == (True, scheme == "light")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_row_text_stays_text_even_without_the_content_policy(opened):
    page = opened(write_hostile(), "-m", INSTRUCT, bypass_csp=True)
    assert page.evaluate("[window.hacked, document.scripts.length]") == [None, 1]
    assert page.locator("img, a, i").count() == 0
    assert all(attack[:30] in page.text_content("#findings") for attack in ATTACKS[:3])


@pytest.mark.parametrize(("rows", "flags"), [(ROWS[:1], ()), ([], ("-m", INSTRUCT))])
def test_without_tokens_it_has_no_charts(opened, rows, flags):
    page = opened(write("a.jsonl", rows), *flags, java_script_enabled=False)
    assert (page.locator("svg").count(), page.is_visible("#filters"), bool(shown_rules(page))) == (
        0,
        False,
        True,
    )


def test_a_notebook_shows_it_in_a_frame(browser):
    import tokcheck

    page = browser.new_page()
    page.set_content(tokcheck.lint(ROWS)._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("input[value=info]").uncheck()
    assert frame.locator(".group:visible").count() == 1
    page.close()
