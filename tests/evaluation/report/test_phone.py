"""Tests of the HTML report at the width of a phone."""

import pytest

from mcp_shell.core.model import FailureClass, Outcome, Trial
from tests.evaluation.report.browser import CHROMIUM
from tests.evaluation.scoring.support import make_call
from tests.support import requires_programs

pytestmark = requires_programs(CHROMIUM)

# Lists each run of letters that is drawn on more than one line.
_BROKEN_WORDS_SCRIPT = """(() => {
  const words = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    for (const match of node.data.matchAll(/[a-z]+/gi)) {
      const range = new Range();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      if (range.getClientRects().length > 1) words.push(match[0]);
    }
  }
  return words;
})()"""


def test_first_column_stays_in_view_while_a_table_scrolls(browser, open_report):
    open_report(*(make_call("grep a", outcome) for outcome in Outcome), width=360)
    left = browser.get_bounding_box("td [href^='#program']")["left"]
    assert browser.evaluate_script(
        "const table = document.querySelector(\"td [href^='#program']\").closest('.scroll');"
        "table.scrollLeft = 1000; table.scrollLeft > 0"
    )
    assert browser.get_bounding_box("td [href^='#program']")["left"] == left


def test_names_break_only_between_words(browser, open_report):
    task = "django__django/reconcile_quarterly_invoices_with_ledger_entries.hard"
    trials = [
        Trial(task, str(n), False, FailureClass.MODEL_PROTOCOL_ERROR, model=model, tokens=9)
        for model in ("anthropic/experimental_reasoning_model_preview", "other")
        for n in range(2)
    ]
    open_report(*trials, make_call("run_database_migrations_and_fixtures.sh"), width=360)
    assert browser.evaluate_script(_BROKEN_WORDS_SCRIPT) == []
    browser.click_element(".cell")
    assert browser.evaluate_script(_BROKEN_WORDS_SCRIPT) == []


@pytest.mark.parametrize("width", [320, 390, 1240])
def test_chart_labels_are_legible_and_not_clipped(browser, open_report, width):
    open_report(*(Trial("t", str(n), True) for n in range(12)), width=width)
    labels = browser.evaluate_script(
        "[...document.querySelectorAll('svg text')].map(e => ({"
        "size: parseFloat(getComputedStyle(e).fontSize) * e.getScreenCTM().a,"
        "...e.getBoundingClientRect().toJSON()}))"
    )
    chart = browser.get_bounding_box("svg")
    for label in labels:
        assert 11.5 <= label["size"] <= 14
        assert chart["left"] <= label["left"] < label["right"] <= chart["right"]
        assert chart["top"] <= label["top"] < label["bottom"] <= chart["bottom"]
