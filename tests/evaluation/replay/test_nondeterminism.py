import pytest

from mcp_shell.command.program import NondeterminismSource
from mcp_shell.evaluation.replay.nondeterminism import analyze_nondeterminism
from mcp_shell.evaluation.replay.relocation import Relocation


@pytest.mark.parametrize(
    ("command", "expected_source"),
    [
        ("sh -c 'date +%F'", NondeterminismSource.CLOCK),
        ("git log --format=%ar", NondeterminismSource.CLOCK),
        ("echo $((SECONDS + 1))", NondeterminismSource.CLOCK),
        ("python3 - <<E\nimport time; print(time.time())\nE", NondeterminismSource.CLOCK),
        ("find . -mmin -5", NondeterminismSource.FILE_TIMES),
        ("find . -printf '%T@ %p\\n'", NondeterminismSource.FILE_TIMES),
        ("ls | xargs stat --format=%Y", NondeterminismSource.FILE_TIMES),
        ("[[ a -nt b ]]", NondeterminismSource.FILE_TIMES),
        ("ls -i", NondeterminismSource.DISK),
        ("sort -R f", NondeterminismSource.CHANCE),
        ("echo $$", NondeterminismSource.CHANCE),
        ("grep date f", None),
        ("rg modified", None),
        ("stat -c %s f", None),
        ("find . -printf '%p\\n'", None),
        ("env LC_ALL=C sort f", None),
        ("git log -1", None),
        ("echo '$RANDOM'", None),
        ("echo 'unclosed", None),
    ],
)
def test_nondeterminism_source_is_detected(command, expected_source):
    assert analyze_nondeterminism(command).depends_on == expected_source


@pytest.mark.parametrize(
    ("command", "is_unordered", "sampled_line_count"),
    [
        ("cat f | head", False, None),
        ("rg --sort path x | head", False, None),
        ("rg x", True, None),
        ("grep -r x . | head", True, 10),
        ("find . | tail -n 3", True, 3),
        ("find . | sort | head -3", True, None),
        ("find . | xargs head -3", True, None),
    ],
)
def test_unordered_output_is_detected(command, is_unordered, sampled_line_count):
    assert analyze_nondeterminism(command)[1:3] == (is_unordered, sampled_line_count)


@pytest.mark.parametrize(
    ("old_root", "new_root", "command", "expected"),
    [
        ("/app", "/b", "cat /app/x src/app /apple /app.py", "cat /b/x src/app /apple /app.py"),
        ("/app", "/app/copy", "git -C/app log", "git -C/app/copy log"),
        ("/app", "/a b", """ls /app "/app/x" '/app'""", """ls '/a b' "/a b/x" '/a b'"""),
        ("/a b", "/c", r"ls /a\ b/x '/a b'", "ls /c/x '/c'"),
        ("/app", "/it's", "ls '/app'", None),
    ],
)
def test_command_paths_are_relocated(old_root, new_root, command, expected):
    assert Relocation([old_root], [new_root]).relocate_command(command) == expected
