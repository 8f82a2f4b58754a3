import re
import subprocess
import sys
from pathlib import Path

import pytest

from mcp_shell.core.builtin import get_builtin_directory
from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Level
from mcp_shell.core.yaml_document import YamlDocument
from mcp_shell.policy.check import find_refusals_in_source
from mcp_shell.policy.load import BUILT_IN_POLICIES, load_policy
from mcp_shell.policy.model import PolicyLimits
from mcp_shell.policy.refusal import Code
from mcp_shell.policy.schema import PolicyFile
from mcp_shell.workspace.roots import Workspace
from tests.support import PROJECT, build_test_environment

VERSION_1_SAMPLE = Path(__file__).parent / "samples" / "version-1.yaml"
RULE_NAMES = ("duplicate-option", "unquoted-glob")


@pytest.fixture
def policy_loader(tmp_path):
    def write_and_load_policy(text, name="mine.yaml"):
        (tmp_path / name).write_text(text)
        return load_policy(tmp_path / name, rule_names=RULE_NAMES)

    return write_and_load_policy


def get_refusal_codes(policy, command):
    return [finding.rule for finding in find_refusals_in_source(policy, command)]


def iter_built_in_examples():
    for name in BUILT_IN_POLICIES:
        policy_file = YamlDocument(
            get_builtin_directory("policies") / f"{name}.yaml"
        ).validate_model(PolicyFile)
        for entry in policy_file.programs.values():
            assert entry.accepts and entry.refuses
            yield from ((name, command, []) for command in entry.accepts)
            yield from ((name, command, [code]) for command, code in entry.refuses.items())


def test_built_in_policy_examples_have_expected_codes():
    policies = {name: load_policy(name) for name in BUILT_IN_POLICIES}
    examples = list(iter_built_in_examples())
    assert [
        (name, text, get_refusal_codes(policies[name], text)) for name, text, _ in examples
    ] == examples


@pytest.mark.parametrize("name", BUILT_IN_POLICIES)
def test_built_in_policy_equals_its_validated_file(name):
    assert load_policy(get_builtin_directory("policies") / f"{name}.yaml") == load_policy(name)


def test_loading_built_in_policy_does_not_import_pydantic(home):
    code = (
        "import sys, mcp_shell.policy.load as m; m.load_policy(); print('pydantic' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=build_test_environment(home))
        == b"False\n"
    )


def test_minimal_equals_readonly_without_interpreters():
    readonly, minimal = load_policy("readonly"), load_policy("minimal")
    assert readonly.drop_interpreters().programs == minimal.programs
    removed_programs = set(readonly.programs) - set(minimal.programs)
    assert removed_programs >= {
        "sed",
        "awk",
        "python",
        "bash",
        "sh",
        "source",
        "node",
        "pytest",
        "sqlite3",
    }


def test_loads_version_1_file():
    policy = load_policy(VERSION_1_SAMPLE, rule_names=RULE_NAMES)
    assert policy.name == "operations"
    assert policy.roots == (str(VERSION_1_SAMPLE.parent.resolve()),)
    assert policy.hidden == (*load_policy().hidden, "*.sqlite", "private/")
    assert policy.visible[-1] == "test.key"
    assert policy.environment == {
        "TZ": "UTC",
        "OFFSET": "-1",
        "COLOUR": "no",
        "CACHE": "on",
        "RELEASE": "1.10",
    }
    assert policy.limits == PolicyLimits(10, 20.5, 20_000, 5000, 4, 0, 512, 64, 32)
    assert policy.rules == {"duplicate-option": None, "unquoted-glob": Level.ERROR}
    assert get_refusal_codes(policy, "ps aux; kubectl get pods; kubectl logs a") == []
    assert get_refusal_codes(policy, "python3 -c 1; kubectl delete a") == ["unlisted-program"] * 2
    assert get_refusal_codes(policy, "kubectl get secret a") == ["writing-form"]


def test_loads_version_2_file():
    policy = load_policy(VERSION_1_SAMPLE.with_name("version-2.yaml"))
    assert (policy.name, policy.runs, policy.history) == ("reviews", "scripts", "open")
    assert policy.user_hidden == ("customers/",)
    assert get_refusal_codes(policy, 'go test; sqlfluff lint; shuf -r -o "$TMPDIR/a" b') == []
    assert get_refusal_codes(policy, "jest; sqlfluff fix") == ["unlisted-program"] * 2
    commands = ("sqlfluff lint --force", "sqlfluff lint --write-output=a", "shuf -r b")
    suggestions = [find_refusals_in_source(policy, command)[0].suggestion for command in commands]
    assert suggestions == ["sqlfluff lint", None, None]


def test_confinement_has_policy_programs_and_limits(tmp_path):
    confinement = load_policy(VERSION_1_SAMPLE).build_confinement(
        Workspace([tmp_path]), None, False
    )
    assert {"ps", "echo"} <= set(confinement.programs)
    assert not {"cd", "python"} & set(confinement.programs)
    assert (confinement.limits.memory_mb, confinement.environment["TZ"]) == (512, "UTC")


def test_programs_list_adds_program(policy_loader):
    assert get_refusal_codes(load_policy(), "ps aux | grep a") == ["unlisted-program"]
    assert get_refusal_codes(policy_loader("programs: [ps]"), "ps aux | grep a") == []


def test_relisting_program_preserves_inherited_forms(policy_loader):
    policy = policy_loader("programs:\n  sed:\n  git:\n    subcommands: [ls-remote]\n")
    assert get_refusal_codes(policy, "git ls-remote .; git log") == []
    assert get_refusal_codes(policy, "sed -i p a; git branch a") == ["writing-form"] * 2


def test_form_applies_to_all_program_aliases(policy_loader):
    policy = policy_loader("programs:\n  grep:\n    forms: [{options: [-r]}]\n")
    assert get_refusal_codes(policy, "egrep --recur a") == ["writing-form"]


def test_extends_resolves_relative_to_policy_file(policy_loader):
    policy_loader("extends: none\nprograms: [ls]\nenvironment: {A: a, B: b}", "base.yaml")
    policy = policy_loader("extends: base.yaml\nprograms: [cat]\nenvironment: {B: c}")
    assert (list(policy.programs), policy.environment) == (["ls", "cat"], {"A": "a", "B": "c"})


def test_hidden_overrides_inherited_visible_pattern(policy_loader):
    assert ".env.example" not in policy_loader("hidden: [.env.example]").visible


def test_omitted_timeout_is_adjusted_to_specified_timeout(policy_loader):
    assert policy_loader("limits: {timeout_s: 900}").limits[:2] == (900, 900)
    assert policy_loader("limits: {max_timeout_s: 5}").limits[:2] == (5, 5)


def test_digest_depends_on_content_not_layout(policy_loader):
    digest = policy_loader("programs: [ps, top]\nlimits: {timeout_s: 55}").digest
    assert (
        policy_loader("# other\nprograms:\n  top:\n  ps:\nhidden:\n", "other.yaml").digest == digest
    )
    assert policy_loader("programs: [ps]").digest != digest


def test_local_file_does_not_shadow_built_in_policy(tmp_path, monkeypatch):
    for name in ("readonly", "readonly.yaml", "minimal", "mine.yaml"):
        (tmp_path / name).write_text("programs: [wget]")
    monkeypatch.chdir(tmp_path)
    assert "wget" not in load_policy("readonly").programs
    with pytest.raises(
        InputError, match="no policy `mine`: specify a YAML file, or one of readonly"
    ):
        load_policy("mine")


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("name: a\nprogram: [ps]", "2: program: unknown key; did you mean 'programs'?"),
        ("limits:\n  timeout: 3", "2: limits.timeout: unknown key; did you mean 'timeout_s'?"),
        ("hidden: [a]\n\nhidden: [b]", "3: duplicate key 'hidden', first on line 1"),
        ("limits:\n  timeout_s: soon", "2: limits.timeout_s: expected a number, found 'soon'"),
        ("limits:\n  timeout_s: -1", "2: limits.timeout_s: expected greater than 0, found '-1'"),
        ("limits:\n  max_timeout_s: 1\n  timeout_s: 2", "3: limits.timeout_s: must not exceed"),
        ("hidden: .env", "1: hidden: expected a list, found '.env'"),
        ("hidden: [\u201c*.db\u201d]", "1: hidden[0]: expected no curly quote"),
        ("programs: ps", "1: programs: expected a list of names"),
        ("programs:\n- ps\n- /bin/top", "3: programs[1]: expected one name, without a directory"),
        (
            "programs:\n  a:\n    forms:\n    - why: b",
            "4: programs.a.forms[0]: a form requires at least one of",
        ),
        (
            "programs:\n  a:\n    forms:\n    - operands: (",
            "4: programs.a.forms[0].operands: not a",
        ),
        (
            "programs:\n  a:\n    accepts:\n    - a > b",
            "4: programs.a.accepts[0]: refused as file-",
        ),
        (
            "programs:\n  a:\n    refuses: {a: writing-form}",
            "3: programs.a.refuses.a: this example",
        ),
        ("environment:\n  A B: c", "2: environment.A B: expected an environment variable name"),
        ("rules:\n  unquoted-globs: off", "2: rules.unquoted-globs: unknown rule; did you mean"),
        ("rules:\n  unquoted-glob: loud", "2: rules.unquoted-glob: expected 'off', 'note', 'warn"),
        ("rules:\n  file-redirect: off", "2: rules.file-redirect: this is a refusal"),
        ("remove:\n- pyton", "2: remove[0]: readonly has no program 'pyton'; did you mean"),
        ("roots:\n- .\n- missing", "3: roots[1]: `"),
        ("\nextends: read-only", "2: extends: no policy"),
        ("extends: mine.yaml", "1: extends: the `extends` chain contains a cycle"),
        ("new_key: a\nversion: 3", "2: version: this release supports policies up to version 2"),
        ("- ps", "1: expected a mapping, found a list"),
    ],
)
def test_error_reports_file_and_line(policy_loader, tmp_path, text, expected_error):
    with pytest.raises(InputError) as exc_info:
        policy_loader(text)
    assert str(exc_info.value).startswith(f"{tmp_path / 'mine.yaml'}:{expected_error}")


def test_docs_list_all_keys_and_codes_and_examples_load(policy_loader):
    page = (PROJECT / "docs" / "policies.md").read_text()
    names = [*Code, *PolicyLimits._fields, *PolicyFile.model_fields]
    assert [name for name in names if f"| `{name}` |" not in page] == []
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    added_programs = [
        set(policy_loader(text).programs) - set(load_policy().programs) for text in examples
    ]
    assert added_programs == [{"ps"}, {"dasel"}]
