"""Detection by shape and context. All secrets are fake, and § marks one's position in a file."""

import random

import pytest

from benchmarks.secret_forms import FORMS_FILE, fill_template, generate_secret, load_templates
from mcp_shell.secrets.file_values import extract_secrets
from mcp_shell.secrets.public_files import select_examples
from mcp_shell.secrets.shapes import Shape, classify_value

KEY, DIGEST = "x7Lm2QpR9vTz4Kw8nB5cYd3H", "9f3a7c1e5b8d2046af19c7e3b5d80642"
ALL_PASSWORDS = ("MapleOtter42", "hunter42", "maple-otter-harbor", "harborcastle", "k9(Lm;2x]Qp7")


@pytest.mark.parametrize(
    ("shape", "values"),
    [
        (Shape.RANDOM, f"{KEY} {KEY}+a/8= $2y$10${KEY}"),
        (Shape.DIGEST, f"{DIGEST} 1151fe5b-d264-678a-eb34-092238f26add K7QF2-M9XWD-4TRB8-PZ6NC"),
        (Shape.STRONG_PASSWORD, "MapleOtter42 Winter2026! Tr0ub4dor&3 s3cr3t xK9#mP2$vL5@nQ8"),
        (Shape.WEAK_PASSWORD, "hunter42 maple-otter-7 Welcome1 correct-horse-battery-staple"),
        (Shape.LONG_WORD, "harborcastle BlueTigerRain"),
        (
            Shape.ORDINARY,
            "sha256 base64url python3.15 web01 node@26 2.35.0rc1 src/app2026.py load-balancer-name "
            "description UserWarning deb822_repository 0123456789abcdefABCDEF 0x7ffaac3aa050 $PW12",
        ),
    ],
)
def test_classifies_value_by_shape(shape, values):
    assert {value: classify_value(value) for value in values.split()} == dict.fromkeys(
        values.split(), shape
    )


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("switch.cfg", "username netops privilege 15 password 0 §\n"),
        ("sys.config", '[{db_user, <<"shop">>}, {db_password, <<"§">>}].\n'),
        ("unattend.xml", "<Password>\n  <Value>§</Value>\n</Password>\n"),
        ("chap-secrets", "branch * §\n"),
        ("seed.sql", "INSERT INTO t (name, password) VALUES\n  ('kim', '§');\n"),
        ("ftp.py", 'ftp = FTP("files.example.invalid", "kim", "§")\n'),
    ],
)
@pytest.mark.parametrize("secret", ALL_PASSWORDS)
def test_extracts_password_in_unknown_syntax(name, template, secret):
    assert extract_secrets(name, template.replace("§", secret)) == {secret}


@pytest.mark.parametrize(
    ("name", "template", "secret"),
    [
        ("app.conf", "team = §\n", KEY),
        ("bot.py", 'bot.run("§")\n', KEY),
        ("crontab", "0 3 * * * curl https://ping.example.invalid/§\n", DIGEST),
        ("sonar.properties", "sonar.login=§\n", DIGEST),
        ("logins.md", "| Host | User | Password |\n|-|-|-|\n| nas | kim1984 | § |\n", "hunter42"),
        ("galera.cnf", "wsrep_sst_auth=sst:§\n", "swordfish"),
        ("app.yaml", "client_secret: §\n", "my-super-secret"),
        ("wifi.conf", 'psk "§"\n', "correct horse battery staple"),
        ("app.py", 'DB_PASSWORD = "§"\n', "BlueTigerRain"),
        ("app.py", 'NEXT_AUTH_SECRET = "§"\n', DIGEST),
    ],
)
def test_extracts_value_whose_context_suits_its_shape(name, template, secret):
    assert extract_secrets(name, template.replace("§", secret)) == {secret}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("app.yaml", f"auth:\n  user: kim1984\n  client_id: {KEY}\n  sha: {DIGEST}\n"),
        (
            "app.yaml",
            "secret: grafana-tls\nexistingSecret: maplegarden\nfields: [password, email]\n",
        ),
        ("pam.conf", "password requisite pam_deny.so\n"),
        ("secret.tpl", "password: {{ .Values.password | sha1sum42 }}\n"),
        ("app.log", f"INFO GET /api/login request={DIGEST} trace={KEY} for kim1984\n"),
        ("notes.md", f"The password policy applies to version2026.\n\nSee {KEY}.\n"),
        ("users.json", "".join(f'{{"handle": "MapleOtter{n}"}},\n' for n in range(10, 30))),
        ("app.py", "def connect(user, password):\n    return login(user, MapleOtter42)\n"),
        ("response", f'Etag: W/"{DIGEST}"\nX-Request-Id: C4F6:{KEY}\n'),
        ("Topics.java", f'topic.setId(Uuid.fromString("{KEY}"));\n'),
        ("admin.def", "export MapleOtter42\nMapleOtter42(1)\n"),
        ("ci.yml", "# The login fails until trio#3015 is fixed.\n"),
        ("pytest.ini", "addopts = -p no:cacheprovider\n"),
        ("command.json", '{"token": "WITHMATCHLEN"}'),
        ("keys.js", "const FORBIDDEN_KEYS = ['__proto__', 'constructor'];\n"),
        ("package-lock.json", f'{{"resolved": "{KEY}"}}'),
    ],
)
def test_leaves_identifiers_code_and_data(name, text):
    assert extract_secrets(name, text) == set()


@pytest.mark.parametrize(
    ("path", "text", "is_example"),
    [
        ("/docs/api.md", f"Signed: `{KEY}`", True),
        ("/docs/api.md", f"api_key: {KEY}", False),
        ("/app.py", f'def sign():\n    """Return a value such as "{KEY}"."""\n', True),
        ("/app.py", f'sign("{KEY}")\n', False),
    ],
)
def test_generated_value_is_example_only_in_documentation_without_name(path, text, is_example):
    assert select_examples(path, text, [KEY]) == ({KEY} if is_example else set())


def test_extracts_secret_of_every_benchmark_form():
    generator, missed_names = random.Random(0), []
    for name, template in load_templates(FORMS_FILE).items():
        secret = generate_secret(generator, template)
        values = extract_secrets(name, fill_template(template, secret))
        if not any(secret in value for value in values):
            missed_names.append(name)
    assert missed_names == ["algolia.js"]
