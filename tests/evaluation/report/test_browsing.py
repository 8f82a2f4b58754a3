"""Tests of the HTML report with keyboard, mouse, browser history and a narrow viewport."""

import pytest

from mcp_shell.core.model import FailureClass, Outcome, Trial
from tests.evaluation.report.browser import CHROMIUM
from tests.evaluation.scoring.support import make_call
from tests.support import requires_programs

pytestmark = requires_programs(CHROMIUM)

# Computes the minimum WCAG contrast ratio between these elements and their backgrounds.
_MIN_CONTRAST_SCRIPT = """Math.min(...[...document.querySelectorAll('.tag, .cell, small')].map(e =>
    {
  const pen = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
  const light = (...colours) => {
    for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(n => n / 255)
      .map(n => n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const ratio = light(...behind(e)) / light(getComputedStyle(e).color);
  return Math.max(ratio, 1 / ratio);
}))"""


def make_trials(task_count, trials_per_task):
    return [
        Trial(f"t{task}", str(n), n > 0)
        for task in range(task_count)
        for n in range(trials_per_task)
    ]


def test_trial_dialog_survives_reload_and_follows_history(browser, open_report):
    open_report(Trial("a&b=#c %", "0", False), Trial("other", "0", True))
    browser.click_element(".cell")
    browser.reload_page()
    assert browser.get_texts("dialog[open] h2") == ["a&b=#c %trial 0"]
    browser.press_keys("Escape")
    assert (browser.get_texts("dialog[open]"), browser.evaluate_script("location.hash")) == ([], "")
    assert browser.get_focused_label() == "a&b=#c % · trial 0 · fail"
    browser.navigate_back()
    assert len(browser.get_texts("dialog[open]")) == 1
    browser.navigate_back()
    assert browser.get_texts("dialog[open]") == []


def test_filters_match_call_list_after_reload_and_back(browser, open_report):
    def get_page_state():
        return browser.evaluate_script(
            "[filters.q.value, filters.outcome.value]"
        ), browser.get_texts("summary code")

    open_report(make_call("ls"), make_call("cat a", "failed"), make_call("cat b", "failed"))
    browser.fill_control("outcome", "failed")
    for query in ("cat", "cat b"):
        browser.fill_control("q", query)
    browser.click_element("nav a")
    browser.click_element("summary")
    browser.reload_page()
    assert get_page_state() == (["cat b", "failed"], ["cat b"])
    assert browser.get_texts("[open] > summary code") == ["cat b"]
    browser.navigate_back()
    assert get_page_state() == (["", "failed"], ["cat a", "cat b"])
    browser.navigate_back()
    assert get_page_state() == (["", ""], ["ls", "cat a", "cat b"])


def test_url_filter_without_matches_is_still_displayed(browser, open_report):
    open_report(
        make_call(),
        Trial("t", "0", True),
        fragment="#task=gone&trial=9&rule=%3Cb%3E&page=-4&tasks=x&q=%",
    )
    assert browser.evaluate_script("filters.rule.value") == "<b>"
    assert browser.get_texts(".pager small") == ["1 task", "No call matches."]


def test_long_list_is_collapsed_with_expand_button(browser, open_report):
    open_report(*(make_call(f"p{n}") for n in range(30)), *make_trials(40, 1))
    assert len(browser.get_visible_texts("[href^='#program']")) == 12
    assert browser.get_visible_texts(".more") == ["Show all 30"]
    browser.click_element(".more")
    assert len(browser.get_visible_texts("[href^='#program']")) == 30
    assert browser.get_texts("#by-task .pager small") == ["1 to 25 of 40 tasks"]


def test_next_button_scrolls_to_next_call_and_keeps_focus(browser, open_report):
    open_report(*(make_call(f"echo {n}") for n in range(1, 121)))
    browser.focus_element("#calls .pager button:last-child")
    for first_number in (51, 101):
        browser.evaluate_script("scrollTo(0, 1e6)")
        browser.press_keys("Enter")
        assert browser.get_texts("#found summary code")[0] == f"echo {first_number}"
        assert (
            browser.get_bounding_box("header")["bottom"]
            <= browser.get_bounding_box("#found summary")["top"]
            < 900
        )
        assert browser.get_focused_label() == "Next"
        assert browser.get_bounding_box(":focus")["bottom"] <= 900


def test_search_finds_rules_and_causes(browser, open_report):
    missing_file_call = make_call("cat", "failed", stderr="No such file or directory")
    open_report(make_call("ls", "suspect", rule="odd-glob"), missing_file_call)
    for query, expected_command in (
        ("odd-glob", "ls"),
        ("path not", "cat"),
        ("path_not_found", "cat"),
    ):
        browser.fill_control("q", query)
        assert browser.get_texts("#found summary code") == [expected_command]


def test_the_grid_is_filtered_by_class_and_by_reason(browser, open_report):
    failed = Trial("a", "0", False, FailureClass.TOOL_PATH, ("never read it",))
    open_report(failed, Trial("b", "0", False, FailureClass.API_ERROR), Trial("c", "0", True))
    browser.click_element("[href='#show=API_ERROR']")
    assert browser.get_texts("#grid code") == ["b"]
    browser.navigate_back()
    browser.fill_control("find", "Never read")
    assert browser.get_texts("#grid code") == ["a"]


def test_text_selection_does_not_close_trial_or_call(browser, open_report):
    open_report(make_call("echo some long words", task="t", trial="0"), Trial("t", "0", False))
    browser.click_element(".cell")
    box = browser.get_bounding_box("dialog summary code")
    inside, outside = (box["left"] + 90, box["top"] + 8), (5, box["top"] + 8)
    for end in ((box["left"] + 2, inside[1]), outside):
        browser.evaluate_script("getSelection().empty()")
        browser.drag_mouse(inside, end)
        assert browser.evaluate_script("String(getSelection())")
        assert len(browser.get_texts("dialog[open] details[open]")) == 1
    browser.drag_mouse(outside, outside)
    assert browser.get_texts("dialog[open]") == []


def test_the_grid_is_one_tab_stop_with_arrow_keys(browser, open_report):
    open_report(*make_trials(20, 10))
    browser.focus_element("[name=show]")
    browser.press_keys("Tab", "ArrowRight", "ArrowRight", "ArrowDown", "ArrowLeft")
    assert browser.get_focused_label() == "t1 · trial 1 · pass"
    browser.press_keys("End", "ArrowUp", "ArrowUp", "Enter")
    assert browser.get_texts("dialog[open] h2") == ["t0trial 9"]
    browser.press_keys("Home", "Enter", "Escape")
    assert browser.get_focused_label() == "t0 · trial 0 · fail"
    assert len(browser.get_texts("#grid .cell:not([tabindex='-1'])")) == 1


@pytest.mark.parametrize("width", [390, 1240])
def test_task_ids_and_expanded_commands_are_not_clipped(browser, open_report, width):
    ids = [f"{'a-long-shared-prefix/' * 5}case-{n}" for n in (1, 2)]
    commands = [
        make_call("grep -rn 'a pattern' some/folder/of/sources -l"),
        make_call("echo " + "x" * 900),
    ]
    open_report(*commands, *(Trial(id, str(n), True) for id in ids for n in range(30)), width=width)
    browser.evaluate_script("document.querySelectorAll('summary').forEach(e => e.click())")
    has_no_overflow_script = (
        "e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight"
    )
    assert (
        browser.evaluate_script(
            f"[...document.querySelectorAll('code')].map({has_no_overflow_script})"
        )
        == [True] * 4
    )
    assert browser.get_texts("#grid code") == ids
    assert browser.evaluate_script("document.documentElement.scrollWidth") <= width
    upper, lower = (browser.get_bounding_box(f".task:nth-child({n}) .cells") for n in (1, 2))
    assert lower["top"] - upper["bottom"] > (20 if width == 390 else 6)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_tags_and_cells_meet_wcag_contrast_ratio(browser, open_report, scheme):
    calls = [make_call("ls", outcome, rule="r") for outcome in Outcome]
    failures = [Trial("t", name, False, name) for name in FailureClass]
    open_report(*calls, make_call(injected=True), *failures, Trial("t", "0", True), scheme=scheme)
    browser.click_element(".cell")
    assert browser.evaluate_script(_MIN_CONTRAST_SCRIPT) >= 4.5
