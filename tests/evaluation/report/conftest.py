import pytest

from mcp_shell.core.model import Finding, Level
from mcp_shell.evaluation.report.html import write_html
from mcp_shell.evaluation.report.listing import ReportListing
from mcp_shell.evaluation.scoring.score import Scorer
from tests.evaluation.report.browser import Browser
from tests.evaluation.scoring.support import (
    invoke_cli,
    make_call,
    make_result_rows,
    write_table,
    write_trace,
)


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture(scope="session")
def run_directories(tmp_path_factory):
    directories = [tmp_path_factory.mktemp("runs") / name for name in ("first", "second")]
    for directory in directories:
        invoke_cli("eval", "bash-predict", "--model=scripted", "--trials=1", "--out", directory)
    return directories


@pytest.fixture
def browser(chromium):
    """The browser, with a teardown check for extra requests, exceptions, log entries and alerts."""
    yield chromium
    assert len(chromium.get_events("Network.requestWillBeSent")) == 1
    error_events = ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
    assert chromium.get_events(*error_events) == []


@pytest.fixture
def open_cli_report(browser, tmp_path):
    def score_and_open_report(*inputs, **page_options):
        invoke_cli("score", *inputs, "--html", tmp_path / "report.html")
        browser.open_page(tmp_path / "report.html", **page_options)

    return score_and_open_report


@pytest.fixture
def open_report(browser, tmp_path):
    """A function that scores in-memory calls and trials and opens their HTML report."""

    def write_and_open_report(*items, **page_options):
        listing = ReportListing()
        scorer = Scorer(keep=listing.add_call)
        for item in items:
            scorer.add_item(item)
        write_html(tmp_path / "report.html", scorer.compute_score(), listing, sources=["input"])
        browser.open_page(tmp_path / "report.html", **page_options)

    return write_and_open_report


@pytest.fixture
def hostile_text():
    return "</script><script>alert(1)</script><!--[/bold][red]:smile:\x1b[2J\x07\u202e]]>&\"'"


@pytest.fixture
def hostile_inputs(tmp_path, hostile_text):
    """An input directory with `hostile_text` in every field that a user, file or model controls."""
    text, directory = hostile_text, tmp_path / "inputs"
    finding = Finding(text, Level.WARNING, text, text)
    hostile_fields = {"stdout": text, "stderr": text, "programs": (text,), "findings": (finding,)}
    ids = {"task": text, "trial": "0", "model": text}
    write_trace(
        directory,
        [
            make_call(text, "suspect", reads={text: digest}, **hostile_fields, **ids)
            for digest in "12"
        ],
    )
    rows = make_result_rows({text: "-EEE+"}, model=text, tokens=1) + make_result_rows(
        {"\ud800": "+"}, model="m"
    )
    write_table(directory / "t.jsonl", rows)
    return directory
