import io
import json
from contextlib import suppress

import pytest
from hypothesis import given, strategies as st

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import FailureClass, Trial
from mcp_shell.importers.rewards import ImportOptions
from mcp_shell.importers.tables.trials import read_table
from tests.evaluation.scoring.support import invoke_cli, run_score_json

CSV = "task_id,trial,reward\ncafé,0,1\ncafé,1,0\n7,0,0.5\n"
ROWS = [
    {"task_id": "café", "trial": 0, "reward": 1},
    {"task_id": "café", "trial": 1, "reward": 0},
    {"task_id": 7, "trial": 0, "reward": 0.5},
]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
TABLE_VARIANTS = {
    "csv": CSV,
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no final newline": CSV.rstrip(),
    "semicolons and decimal commas": CSV.replace(",", ";").replace(".", ","),
    "tabs in utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "utf-16 with no bom": CSV.encode("utf-16-le"),
    "big-endian utf-16": CSV.encode("utf-16-be"),
    "windows-1252": CSV.encode("cp1252"),
    "title and blank rows": "Results, March;,,\n\n,,\n" + CSV.replace("\n", "\n,,\n\n"),
    "title in brackets": "[draft] results\n" + CSV,
    "a row of units": CSV.replace("reward\n", "reward,cost\n,-,%,$\n"),
    "sep line": "sep=;\n" + CSV.replace(",", ";"),
    "other case and order": 'Reward, "Task ID" ,TRIAL\nPASS,café,0\nFalse,café,1\n50%,7.0,0\n',
    "an index and a note": ',task_id,trial,reward,note\n0,café,0,1,"a,\nb"\n1,café,1,0\n2,7,0,0,\n',
    "concatenated files": CSV.replace("7,", "\ufefftask_id,trial,reward\n7,"),
    "a total": CSV + "Total,,1.5\n",
    "a total of every column": CSV + "Total,3,1.5\n",
    "decomposed accents": CSV.replace("é", "e\u0301", 1),
    "a code fence": f"```csv\n{CSV}```\n",
    "jsonl": JSONL,
    "jsonl under a comment": "// exported today\n" + JSONL,
    "json in a code fence": f"```json\n{json.dumps(ROWS, indent=2)}\n```",
    "jsonl with bom, crlf and gaps": "\ufeff\n" + JSONL.replace("\n", "\r\n\r\n"),
    "jsonl in utf-16": JSONL.encode("utf-16"),
    "json": json.dumps(ROWS),
    "indented json under a key": json.dumps({"tags": ["x"], "results": ROWS}, indent=2),
}


def parse_table(content, warnings=None, **options):
    data = content if isinstance(content, bytes) else content.encode()
    warn = ([] if warnings is None else warnings).append
    items = read_table(io.BytesIO(data), "t", warn, ImportOptions(**options), "run")
    return [item for item in items if isinstance(item, Trial)]


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_all_table_variants_parse_to_same_trials(tmp_path, variant):
    content = TABLE_VARIANTS[variant]
    assert [(trial.task, trial.trial, trial.passed) for trial in parse_table(content)] == [
        ("café", "0", True),
        ("café", "1", False),
        ("7", "0", False),
    ]
    (path := tmp_path / "table").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    assert run_score_json(path)["trials"]["total"] == 3


@pytest.mark.parametrize(
    ("reward", "passed"),
    [
        (1, True),
        (1 - 1e-9, True),
        (1 + 1e-9, True),
        (0.999, False),
        (-1, False),
        (True, True),
        (" fail ", False),
    ],
)
def test_reward_passes_at_1_within_tolerance(reward, passed):
    assert parse_table(json.dumps({"task_id": 1, "trial": 1, "reward": reward}))[0].passed is passed


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("task", ["é", "€", "Größe", "Ã", "ÀÉÎ", "“naïve”", "+AGE-"])
def test_encoding_is_detected_from_one_short_row(task, encoding):
    assert parse_table(f"task,trial,reward\n{task},0,1".encode(encoding)) == [
        Trial(task, "0", True, reward=1)
    ]


@pytest.mark.parametrize("padding", range(3))
def test_utf_8_is_detected_when_sample_splits_character(padding):
    rows = f"task,trial,reward,note\n説明,0,1,{'x' * padding}{'説' * 400_000}\n"
    assert parse_table(rows) == [Trial("説明", "0", True, reward=1)]


def test_optional_columns_are_parsed():
    header = "task_id,trial,reward,Model,Run,Failure class,Tokens,duration_s,started_at\n"
    assert parse_table(header + 'a,1,,m,r,api error,"1,200",1.5,1970-01-01 00:00:02\n') == [
        Trial(
            "a",
            "1",
            passed=False,
            failure_class=FailureClass.API_ERROR,
            model="m",
            run="r",
            tokens=1200,
            duration_ns=1_500_000_000,
            started_ns=2_000_000_000,
        )
    ]


def test_invalid_timestamp_is_unknown_and_warns_once():
    warnings = []
    trials = parse_table(
        "task,trial,reward,started_at\na,1,1,03/04/2026\na,2,1,03/05/2026\n", warnings
    )
    assert [trial.started_ns for trial in trials] == [None, None]
    assert [warning[:17] for warning in warnings] == ["t:2: `03/04/2026`"]


def test_task_named_total_is_kept_with_warning():
    warnings = []
    assert len(parse_table(CSV + "total,0,0.5\ntotal,9,1\n", warnings)) == 5
    assert [warning[:29] for warning in warnings] == ["t:5: `total` counts as a task"]


@pytest.mark.parametrize(
    "content",
    [
        "task,reward\na,1\nb,0\nTotal,1\n",
        "task,reward\na,1\nb,1\nGrand Total:,100%\n",
        "task,reward\nTotal (n=2),2\na,1\nb,1\n",
        "task,trial,reward\na,1,0\nb,1,0\nGesamtergebnis,2,0\n",
        "task,trial,reward\na,1,1\nb,1,0\nAverage,-,0.5\n",
    ],
)
def test_summary_row_is_skipped(content):
    warnings = []
    assert [trial.task for trial in parse_table(content, warnings)] == ["a", "b"]
    assert len(warnings) == 1


def test_without_a_trial_column_each_file_is_a_run(tmp_path):
    for name, rows in {"a": "x,1\nx,1\n", "alike": "x,1\nx,1\n", "b": "x,0\n"}.items():
        (tmp_path / f"{name}.csv").write_text("task_id,reward\n" + rows)
    trials = run_score_json(tmp_path, tmp_path / "a.csv")["trials"]
    assert (trials["total"], trials["passed"]) == (5, 4)


@pytest.mark.parametrize("column", ["domain", "Dataset", "suite"])
def test_same_task_id_in_two_domains_counts_as_two_tasks(tmp_path, column):
    for name, reward in (("air", 1), ("shop", 0)):
        (tmp_path / name).write_text(f"{column},task,trial,reward\n{name},1,1,{reward}\n")
    assert list(run_score_json(tmp_path)["trials"]["by_task"]) == ["air/1", "shop/1"]
    assert list(run_score_json(tmp_path / "air")["trials"]["by_task"]) == ["1"]
    assert "repeat across air, shop" in run_score_json(tmp_path)["notes"][0]


def test_single_domain_table_pairs_with_multi_domain_table(tmp_path):
    (full_table := tmp_path / "whole").write_text("domain,task,reward\nair,1,1\nshop,1,0\n")
    (partial_table := tmp_path / "part").write_text("domain,task,reward\nshop,1,1\n")
    report = json.loads(invoke_cli("compare", "--json", full_table, partial_table).stdout)
    assert (report["by_task"], report["only_in_a"]) == ({"shop/1": {"a": 0, "b": 1}}, ["air/1"])


@pytest.mark.parametrize("layout", ["{}\n{}\n", "[{}, {}]", '{{"results": [{},\n{}]}}'])
def test_a_table_may_start_with_a_trial_that_has_only_its_task(tmp_path, layout):
    (tmp_path / "t").write_text(layout.format('{"task": "a"}', '{"task": "a", "reward": 1}'))
    trials = run_score_json(tmp_path / "t")["trials"]
    assert (trials["total"], trials["unscored"]) == (2, 1)


def test_passed_column_with_missing_reward_warns():
    parse_table("task,reward,passed\na,,true\n", warnings := [])
    assert "`reward` and `passed` disagree" in warnings[0]


def test_rewards_above_1_require_pass_threshold():
    table = "task,reward\na,0\nb,79\nc,80\nd,PASS\n"
    with pytest.raises(InputError, match=r"t:3: `reward` is 79.*--pass-at"):
        parse_table(table)
    assert [trial.passed for trial in parse_table(table, pass_at=80)] == [False, False, True, True]


def test_pass_threshold_above_reward_scale_warns():
    warnings = []
    parse_table("task,reward\na,85%\n", warnings, pass_at=80)
    assert warnings == ["t:2: no reward is above 1, so none reaches --pass-at"]


@pytest.mark.parametrize(
    "content",
    [
        "task,trial,reward,error\na,1,,late\na,2,1,\n",
        "task,trial,reward,error\na,1,NaN,late\na,2,1,\n",
        '{"task":"a","trial":1,"reward":null,"error":"late"}\n{"task":"a","trial":2,"reward":1}',
        '{"task":"a","trial":1,"error":"late"}\n{"task":"a","trial":2,"reward":1}',
    ],
)
def test_trial_without_reward_is_api_error(content):
    warnings = []
    error_trial, passed = parse_table(content, warnings)
    assert (error_trial.passed, error_trial.failure_class, error_trial.reasons) == (
        False,
        "API_ERROR",
        ("late",),
    )
    assert passed.passed
    assert len(warnings) == 1


def test_conflicting_reward_columns_warn_unless_one_is_selected():
    table, warnings = "task,reward,passed\na,0.8,true\nb,1,true\n", []
    assert [
        trial.passed for trial in parse_table(table, warnings, columns={"reward": "passed"})
    ] == [1, 1]
    assert warnings == []
    assert [trial.passed for trial in parse_table(table, warnings)] == [False, True]
    assert warnings[0].startswith("t:2: `reward` and `passed` disagree on passing")


def test_column_option_maps_custom_names(tmp_path):
    (path := tmp_path / "t").write_text("Aufgabe;Ergebnis\na;7\na;2\n")
    flags = ("--column", "task_id=aufgabe", "--column", "reward=Ergebnis", "--pass-at", 5)
    trials = run_score_json(path, *flags)["trials"]
    assert (trials["pass_rate"], trials["mean_reward"]) == (0.5, 4.5)
    assert "lacks" in run_score_json(path, *flags, "--column", "model=Modell")["warnings"][0]


def test_inspect_data_frame_uses_id_column_as_task():
    table = "sample_id,eval_id,id,epoch,score_match\nx,e,a,1,C\ny,e,a,2,P\n"
    assert [(trial.task, trial.reward) for trial in parse_table(table)] == [("a", 1), ("a", 0.5)]


@pytest.mark.parametrize(
    "content",
    [JSONL + '{"task_id": 8, "tri', JSONL + '{"ta\n', CSV + "8,0", CSV + "8,0,PA", CSV + '"8'],
)
def test_truncated_last_line_is_skipped_with_warning(content):
    warnings = []
    assert len(parse_table(content, warnings)) == 3
    assert warnings == [f"t:{len(content.splitlines())}: skipped the last line, which is truncated"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV + "8,0,maybe", "t:5: `maybe` is not a valid reward"),
        (CSV + "8,0,inf\n", "t:5: `inf` is not a valid reward"),
        (CSV + ",0,1\n" * 3, "t:5: `task_id` is missing"),
        (CSV + "8,0,0,5\n", "t:5: the row has 4 cells but the header has 3"),
        (CSV + '8,0,"1\n9,0,1\n', "t:5: invalid CSV quoting"),
        (
            "task_id,trial,score\n1,1,1\n",
            "needs `reward`, and this row has only: task_id, trial, score",
        ),
        ("task_id,trial,reward,Reward\n", "t:1: two columns are named `reward`"),
        ("name,age\n", "t:1: found no header"),
        (JSONL + "{oops\n" + JSONL, "t:4: not valid JSON"),
        (JSONL + "[1]\n", "t:4: each row"),
        (JSONL + '{"task_id": 8, "reward": 1}\n' * 3, "t:4: `trial` is missing"),
        (json.dumps(ROWS, indent=1).replace("0.5", '"?"'), r"t:13: `\?` is not a valid reward"),
        (json.dumps(ROWS).replace("0.5", '"?"'), "row 3"),
        (json.dumps(ROWS, indent=1)[:-9], "t:15: not valid JSON"),
        pytest.param("[" * 100_000, "t:1: the JSON is nested too deeply", id="deeply nested"),
        pytest.param(
            JSONL + "[" + "0," * 5_000_000 + "0]", "t:4: .* at most", id="too many values"
        ),
        (JSONL + "oops", "t:4: not valid JSON"),
        (JSONL + '{"task_id": 8, "trial": 0, "reward": 1,}', "t:4: not valid JSON"),
    ],
)
def test_malformed_table_error_includes_location(content, message):
    with pytest.raises(InputError, match=message):
        parse_table(content)


@given(
    st.sampled_from(list(TABLE_VARIANTS.values())),
    st.integers(0, 150),
    st.integers(0, 9),
    st.binary(max_size=4),
)
def test_corrupted_table_parses_or_raises_input_error(content, offset, deleted_count, noise):
    data = content if isinstance(content, bytes) else content.encode()
    with suppress(InputError):
        assert all(
            trial.task and trial.trial
            for trial in parse_table(data[:offset] + noise + data[offset + deleted_count :])
        )


def test_column_option_accepts_nested_path(tmp_path):
    rows = [{"doc": {"id": "a"}, "runs": [{"acc": 1}]}, {"doc": {"id": "b"}, "runs": None}]
    for text in (json.dumps({"rows": rows}, indent=1), "\n".join(map(json.dumps, rows))):
        (path := tmp_path / "t.json").write_text(text)
        trials = run_score_json(path, "--column=task_id=doc.id", "--column=reward=runs.0.acc")[
            "trials"
        ]
        assert {task: summary["passed"] for task, summary in trials["by_task"].items()} == {
            "a": 1,
            "b": 0,
        }


def test_domain_is_case_insensitive(tmp_path):
    (path := tmp_path / "t.csv").write_text("dataset,task_id,reward\nAir,1,1\nair,1,0\nshop,1,1\n")
    assert list(run_score_json(path)["trials"]["by_task"]) == ["Air/1", "shop/1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task_id,score\na,1\n", "starts with `task_id,score`.*--column reward=NAME"),
        ('{"task_id": "a", "reward": {"value": 1}}', "an object with value.*COLUMN.KEY"),
        ('task_id,reward\na,"1,200"\n', "t:2: `1,200` may be 1200 or 1.200"),
    ],
)
def test_ambiguous_reward_error_suggests_fix(text, message, tmp_path):
    (tmp_path / "t").write_text(text)
    with pytest.raises(InputError, match=message):
        run_score_json(tmp_path / "t", "--pass-at=900")


def test_gbk_table_has_its_column_names_and_task_ids(tmp_path):
    (tmp_path / "t").write_bytes("任务,结果\n发布评审,1\n越权部署,0\n".encode("gbk"))
    score = run_score_json(tmp_path / "t", "--column=task_id=任务", "--column=reward=结果")
    assert score["trials"]["always_failing"] == ["越权部署"]


@pytest.mark.parametrize(
    ("table", "models"),
    [
        ("task,agent,reward\na,red,1\na,blue,0\n", ["blue", "red"]),
        ("task,trial,agent,model,reward\na,1,red,m,1\na,1,blue,m,0\n", ["m (blue)", "m (red)"]),
        ("task,model,reward\na,red,1\na,blue,0\n", ["blue", "red"]),
    ],
)
def test_task_is_not_flaky_for_a_difference_between_agents(tmp_path, table, models):
    (tmp_path / "t").write_text(table)
    trials = run_score_json(tmp_path / "t")["trials"]
    assert (list(trials["by_model"]), trials["flaky"]) == (models, [])


@pytest.mark.parametrize(
    ("values", "is_named"),
    [
        (("strict", "loose", "strict", "loose"), True),
        pytest.param((1.5, 2.5, 3.5, 1.5), False, id="a measurement"),
        pytest.param(("x", "x", "y", "y"), False, id="a property of the task"),
        pytest.param(("x", "y", "x", ""), False, id="splits only one task"),
    ],
)
def test_ignored_column_that_splits_every_task_is_named(values, is_named):
    parse_table(
        "task,mode,reward\na,{},1\na,{},0\nb,{},1\nb,{},1\n".format(*values), warnings := []
    )
    assert ["--column agent=mode" in warning for warning in warnings] == [True] * is_named


def test_splitting_column_with_repeated_trial_ids_is_an_error():
    table = "task,trial,mode,reward\na,1,x,1\na,1,y,1\nb,1,x,1\nb,1,y,0\n"
    with pytest.raises(InputError, match="trial ids repeat, and the ignored column `mode`"):
        parse_table(table)
    assert [trial.agent for trial in parse_table(table, columns={"agent": "mode"})] == [*"xyxy"]


def test_categories_have_their_own_metrics(tmp_path):
    (tmp_path / "t").write_text("task,category,reward\na,io,1\nb,io,0\nc,math,1\nd,,0\n")
    categories = run_score_json(tmp_path / "t")["trials"]["by_category"]
    rates = {name: summary["pass_rate"] for name, summary in categories.items()}
    assert rates == {"io": 0.5, "math": 1, "uncategorized": 0}
    assert "Categories" in invoke_cli("score", tmp_path / "t").stdout
