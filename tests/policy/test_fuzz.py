from hypothesis import given, settings, strategies as st

from mcp_shell.command.bash.parse import ParseError, parse_script
from mcp_shell.policy.check import find_refusals_in_source
from mcp_shell.policy.load import load_policy
from mcp_shell.workspace.roots import Workspace

POLICY = load_policy()
PROGRAMS = "sed awk python sh eval git find xargs env cd cat uniq tar tee test $v"
WORDS = r"""-c -i -o -e -exec -C -I{} -- {} \; a .. ~ / * {a,b} $v "$v" ${v:-a} "${v[@]}" $(ls) ''
    'w' '{print>a}' 'system(' '|getline' 'open(a,"w")' 'os.system(v)' branch stash >a <a 2>&1"""

simple_commands = st.builds(
    lambda program, words: " ".join([program, *words]),
    st.sampled_from(PROGRAMS.split()),
    st.lists(st.sampled_from(WORDS.split() + PROGRAMS.split()), max_size=5),
)


def is_parsable(command):
    try:
        return bool(parse_script(command))
    except ParseError:
        return False


commands = st.builds(
    str.format,
    st.sampled_from(["{}; {}", "v=; {} | {}", "v=(sed -i); ({}) && {}", "f() {{ {}; }}; {}"]),
    simple_commands,
    simple_commands,
).filter(is_parsable)


@settings(max_examples=150)
@given(commands)
def test_refusal_span_is_within_command_and_suggestion_passes(workspace, command):
    check_options = {"workspace": Workspace([workspace])}
    for finding in find_refusals_in_source(POLICY, command, **check_options):
        assert 0 <= finding.span[0] < finding.span[1] <= len(command)
        assert not finding.suggestion or not find_refusals_in_source(
            POLICY, finding.suggestion, **check_options
        )


@given(commands)
def test_preceding_command_does_not_suppress_refusal(command):
    assert find_refusals_in_source(POLICY, f"{command}; rm a")
