import hashlib

import pytest
from hypothesis import given, strategies as st

from mcp_shell.guard.core import Guard
from mcp_shell.guard.execution.capture import StreamCapture
from mcp_shell.guard.reply import render_reply
from mcp_shell.secrets.masking import mask_secrets
from tests.support import BASH


def capture_output(data, *, limit=1000, chunk_size=4096, root="/root"):
    capture = StreamCapture([root], limit)
    for start in range(0, len(data), chunk_size):
        capture.append_chunk(data[start : start + chunk_size])
    return capture.build_result(limit).output


LINES = st.lists(
    st.tuples(st.sampled_from("x你 "), st.sampled_from([0, 1, 40, 900, 200_000])), max_size=12
)


@given(LINES, st.sampled_from([1000, 4097, 65536]))
def test_output_is_bounded_and_keeps_head_and_tail(lines, chunk_size):
    text = "A" + "\n".join(char * count for char, count in lines) + "Z"
    output = capture_output(text.encode(), chunk_size=chunk_size)
    assert output == capture_output(text.encode(), chunk_size=1 << 30)
    assert (output.size, output.sha256) == (
        len(text.encode()),
        hashlib.sha256(text.encode()).hexdigest(),
    )
    assert output.text[0] + output.text[-1] == "AZ" and len(output.text) <= 1050
    assert output.truncated == (output.text != text) == (len(text) > 1000)


def test_digests_of_truncated_output_ignore_root_and_line_order():
    def capture_listing(root, numbers):
        return capture_output("".join(f"{root}/{n}\n" for n in numbers).encode(), root=root)

    original, relocated = (
        capture_listing("/a", range(50_000)),
        capture_listing("/bb", range(50_000)),
    )
    reordered, different = (
        capture_listing("/a", range(49_999, -1, -1)),
        capture_listing("/a", range(1, 50_001)),
    )
    assert (
        original.sha256 != relocated.sha256
        and original.portable_digest == relocated.portable_digest
    )
    assert original.portable_digest != reordered.portable_digest
    assert original.unordered_digest == reordered.unordered_digest != different.unordered_digest


# Built at run time, so that secret scanners do not flag this file.
KEY_BODY = "Ab1" * 12
PEM_TEMPLATE = "-----BEGIN RSA PRIVATE" + " KEY-----\n{}\n-----END RSA PRIVATE KEY-----\nafter\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"key: sk-ant-{KEY_BODY}.", "key: [masked]."),
        (f"ghp_{KEY_BODY}", "[masked]"),
        ("id AKIA" + "A1" * 8, "id [masked]"),
        (f"Authorization: Bearer {KEY_BODY}", "Authorization: Bearer [masked]"),
        (f'{{"api_key": "{KEY_BODY}"}}', '{"api_key": "[masked]"}'),
        (f"AWS_SECRET_ACCESS_KEY={KEY_BODY}/x", "AWS_SECRET_ACCESS_KEY=[masked]"),
        ("postgres://app:s3cret@db/main", "postgres://app:[masked]@db/main"),
        (
            PEM_TEMPLATE.format(f"{KEY_BODY}\n{KEY_BODY}\nAb=="),
            PEM_TEMPLATE.format("[masked]\n[masked]\n[masked]"),
        ),
        (
            f"{KEY_BODY}\nAb==\n-----END PRIVATE KEY-----",
            "[masked]\n[masked]\n-----END PRIVATE KEY-----",
        ),
        (
            PEM_TEMPLATE.format(KEY_BODY * 2).replace("\n", " "),
            PEM_TEMPLATE.replace("{}\n", "[masked]").replace("\n", " "),
        ),
        (f"Use token={KEY_BODY}. Then", "Use token=[masked]. Then"),
        ("sk-" + "abcdefgh" * 4, "[masked]"),
        ("aws_secret_access_key = " + "Abcd/7efgh" * 4, "aws_secret_access_key = [masked]"),
        (rf'"first\nghp_{KEY_BODY}"', r'"first\n[masked]"'),
        (f"\x1b[01;31m\x1b[Ksk-{KEY_BODY}", "\x1b[01;31m\x1b[K[masked]"),
        (f"?header=Bearer%20sk-{KEY_BODY}", "?header=Bearer%20[masked]"),
    ],
)
def test_values_matching_secret_patterns_are_masked(text, expected):
    assert mask_secrets(text) == (expected, 1)


@pytest.mark.parametrize(
    "text",
    [
        "commit " + "3f2a" * 10,
        "task-list-with-a-rather-long-name-2 disk-usage-report-for-2024-01",
        'class="sk-fading-circle sk-circle-bounce-delay-1"',
        "DATABASE_URL=postgres://user:password@localhost/db",
        "token = sha256_tokenizer_for_models.next()",
        "token = tokenizer.next_token_or_raise_an_error()",
        "password = os.environ['DATABASE_PASSWORD_FOR_TESTS_2']",
        "api_key=your_api_key_goes_right_here",
        "https://example.test:8080/a@b postgres://app:${PASSWORD}@db",
        'HEADER = "-----BEGIN PRIVATE KEY-----"\nnext_line_of_ordinary_code = 1',
    ],
)
def test_non_secret_text_is_not_masked(text):
    assert mask_secrets(text) == (text, 0)


def test_key_is_masked_before_truncation():
    for padding in range(430, 500, 7):
        assert (
            "Ab1Ab1"
            not in capture_output(f"{'x' * padding} ghp_{KEY_BODY} {'y' * 5000}".encode()).text
        )


@pytest.mark.parametrize(
    "command",
    [
        "{key}",
        "cat /{long}/{key}",
        "cat {long}/{key} | head",
        "echo ) a {key}",
        "cd {key}; cat a.txt; echo $PWD",
        "cat */a.txt",
    ],
)
def test_reply_and_trace_contain_no_key_fragment(tmp_path, command):
    key, root, traces = f"ghp_{KEY_BODY}", tmp_path / "root", tmp_path / "traces"
    (root / key).mkdir(parents=True)
    (root / key / "a.txt").write_text(key)
    with Guard([root], traces=traces, shell=BASH) as guard:
        reply = render_reply(guard.call(command.format(key=key, long="x" * 60)))
    (trace,) = traces.glob("*.jsonl")
    assert "[masked]" in reply + trace.read_text()
    assert "Ab1Ab1" not in reply + trace.read_text()
