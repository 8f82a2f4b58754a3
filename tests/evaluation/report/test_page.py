import stat

from mcp_shell.core.text import escape_unprintable
from mcp_shell.evaluation.report.html import write_html
from mcp_shell.evaluation.report.listing import ReportListing
from mcp_shell.evaluation.scoring.score import Scorer
from tests.evaluation.report.browser import CHROMIUM
from tests.evaluation.scoring.support import (
    invoke_cli,
    make_call,
    make_result_rows,
    write_table,
    write_trace,
)
from tests.support import requires_programs

pytestmark = requires_programs(CHROMIUM)


def test_report_navigates_from_headline_metrics_to_calls(browser, open_cli_report, tmp_path):
    calls = [
        make_call("find -name *.py", "suspect", rule="glob", stdout="./a.py", task="b", trial="1"),
        make_call(
            "cat x", "failed", stderr="cat: x: No such file or directory", task="b", trial="1"
        ),
        make_call("ls", task="a", trial="0"),
    ]
    open_cli_report(
        write_trace(tmp_path, calls),
        write_table(tmp_path / "t.jsonl", make_result_rows({"a": "++", "b": "+E"})),
    )
    assert browser.get_texts(".figure strong") == ["75%", "50%", "100%", "+33.3%", "0%"]
    assert browser.get_texts(".bar b") == ["API_ERROR", "path not found"]
    assert len(browser.get_texts("svg circle")) == 4
    assert browser.get_texts("#grid code") == ["b", "a"]
    assert browser.get_texts(".cell") == ["✓", "A", "✓", "✓"]

    browser.click_element(".cell[data-kind=API_ERROR]")
    assert browser.get_texts("dialog[open] summary code") == ["find -name *.py", "cat x"]
    assert browser.get_texts("dialog[open] .finding") == ["warning glob: glob fired"]
    assert "./a.py" in browser.get_texts("dialog[open] pre")
    browser.click_element("dialog .close")
    assert browser.get_texts("dialog[open]") == []

    browser.fill_control("rule", "glob")
    assert browser.get_texts("#found summary code") == ["find -name *.py"]
    browser.fill_control("q", "NO SUCH")
    assert browser.get_texts("#calls .pager small") == ["No call matches."]
    browser.fill_control("rule", "")
    assert browser.get_texts("#found summary code") == ["cat x"]


def test_unknown_metrics_are_not_shown_as_zero(browser, open_cli_report, tmp_path):
    open_cli_report(write_trace(tmp_path, [make_call(outcome="aborted")]))
    assert browser.get_texts(".figure strong") == ["unknown", "unknown"]


def test_report_renders_table_without_traces(browser, open_cli_report, tmp_path):
    open_cli_report(write_table(tmp_path / "t.jsonl", make_result_rows({"a": "-"})))
    browser.click_element(".cell")
    assert browser.get_texts(".figure strong") == ["0%"]
    assert "no trace of this trial" in browser.get_texts("dialog")[0]


def test_markup_and_escape_sequences_are_rendered_as_text(
    browser, open_cli_report, hostile_inputs, hostile_text
):
    open_cli_report(hostile_inputs, "--min=each:pass_rate=1", width=400)
    browser.click_element(".cell[data-kind=fail]")
    escaped_text = escape_unprintable(hostile_text)
    for selector in ("#grid code", "#found summary code", "dialog pre", "td", "option", ".session"):
        assert any(escaped_text in text for text in browser.get_texts(selector)), selector
    assert len(browser.get_texts("script")) == 2
    assert escape_unprintable(body_text := browser.get_texts("body")[0]) == body_text
    assert browser.evaluate_script("document.documentElement.scrollWidth") <= 400


def test_report_with_many_calls_is_small_and_searchable(browser, tmp_path):
    listing = ReportListing()
    scorer = Scorer(keep=listing.add_call)
    for number in range(5_000):
        scorer.add_item(make_call(f"cat file-{number}", stdout="a line of the file\n" * 150))
    scorer.add_item(make_call("cat last", "failed", stderr="kept whole " * 100))
    write_html(page := tmp_path / "report.html", scorer.compute_score(), listing)
    assert page.stat().st_size < 8e6  # The calls have 14 MB of output.

    browser.open_page(page)
    assert browser.evaluate_script("document.querySelectorAll('*').length") < 2500
    browser.click_element("#calls .pager button:last-child")
    assert browser.get_texts("#calls .pager small") == ["51 to 100 of 5,001 calls"]
    browser.fill_control("q", "file-4999")
    assert browser.get_texts("#found summary code") == ["cat file-4999"]
    browser.fill_control("q", "cat last")
    assert browser.get_texts("#found pre") == ["kept whole " * 100]


def test_report_is_owner_only_even_when_overwriting(tmp_path):
    path = write_table(tmp_path / "t.jsonl", make_result_rows({"a": "+"}))
    page = tmp_path / "page.html"
    for command in (["score", path], ["score", path], ["compare", path, path]):
        invoke_cli(*command, "--html", page)
        assert stat.S_IMODE(page.stat().st_mode) == 0o600
        page.chmod(0o666)


def test_comparison_report_shows_trials_of_both_sides(browser, tmp_path, hostile_text):
    for side, result_codes in (("old", "++++"), ("new", "----")):
        write_trace(tmp_path / side, [make_call(f"cat {side}", task=hostile_text, trial="0")])
        rows = make_result_rows(
            {"same": "+-", hostile_text: result_codes, side: "+"}, tokens=10, cost_usd=0.5
        )
        write_table(tmp_path / side / "t.jsonl", rows)
    invoke_cli("compare", tmp_path / "old", tmp_path / "new", "--html", tmp_path / "page.html")
    browser.open_page(tmp_path / "page.html")
    assert browser.get_texts("h1") == ["new against old"]
    assert browser.get_texts(".verdict strong") == ["B is worse", "B is worse on 1 task"]
    assert browser.get_texts("td:first-child") == ["pass rate", "tokens a trial", "cost a trial"]
    assert browser.get_texts("#grid code") == [
        escape_unprintable(hostile_text),
        "same",
        "old",
        "new",
    ]
    assert browser.get_texts("#grid .note") == ["-100 points", "0 points", "left out", "left out"]
    browser.click_element(".cell[data-kind=fail]")
    browser.reload_page()
    assert browser.get_texts("dialog summary code") == ["cat new"]
    browser.click_element("dialog .cell")
    assert browser.get_texts("dialog summary code") == ["cat old"]
