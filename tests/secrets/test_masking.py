"""Tests of secret masking. All secrets are fake, and § marks a secret's position in a template."""

import json

import pytest
from hypothesis import given, strategies as st

from mcp_shell.secrets.masking import MASK, MASK_PATTERN, mask_secrets

PASSWORDS = ["hunter42", "TROUT17x", "Tr0ub4dor3x", "9f8e7d6c5b4a3f2e1d0c9b8a7f6e5d4c"]
SECRET_TEMPLATES = """\
DB_PASSWORD=§
export PGPASSWORD='§'
config/prod.sh:12:SMTP_PASS=§
+MYSQL_PWD=§ mysql -h db
      - POSTGRES_PASSWORD=§
app.db.password=§
  password: §
  password: §  # rotate
password = §
passphrase = "§"
SECRET_KEY_BASE=§
SECRET_KEY = '§'
STRIPE_KEY=§
api_key: "§"
{"user": "a", "password": "§", "port": 5432}
{\\"api_key\\": \\"§\\"}
connect(host="db", password="§")
const clientSecret = '§';
password: str = "§"
token := "§"
'password' => '§',
define('DB_PASSWORD', '§');
os.environ["DB_PASSWORD"] = "§"
os.getenv("DB_PASSWORD", "§")
- name: DB_PASSWORD\\n  value: §
<password>§</password>
<add key="ApiKey" value="§" />
Server=db;User Id=sa;Password=§;Encrypt=true
Pwd=§;Uid=sa
host=db user=app password=§ dbname=app
jdbc:postgresql://db/app?user=a&password=§&ssl=true
GET /v1/items?access_token=§ HTTP/1.1
postgres://app:§@db/main
redis://:§@cache:6379/0
Authorization: Basic §
-H "Authorization: token §"
X-Api-Key: §
Cookie: theme=dark; sessionid=§; lang=en
curl -s -u admin:§ https://ci.example.invalid
mysql -u root -p§ shop
docker login --password § registry
serve --db-password=§ --port 80
ENV DB_PASSWORD §
requirepass §
    auth_pass §
proxy_set_header X-Password "§";
["--api-key", "§"]
define( 'AUTH_SALT', '§' );
server.login("alerts", "§")
ConvertTo-SecureString "§" -AsPlainText
sshpass -p '§' ssh deploy@host
redis-cli -h cache -a § ping
keytool -storepass § -list
storePassword '§'
root:§@tcp(db:3306)/shop
ansible_become_pass: §
wpa-psk=§
machine ci.example.invalid login bot password §
CREATE USER app IDENTIFIED BY '§';
ALTER ROLE app WITH PASSWORD '§';
//registry.example.invalid/:_authToken=§"""


@pytest.mark.parametrize("template", SECRET_TEMPLATES.splitlines())
def test_masks_only_secret_value(template):
    template = template.replace("\\n", "\n") + "\n"
    for secret in PASSWORDS:
        assert mask_secrets(template.replace("§", secret)) == (template.replace("§", MASK), 1)


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("DB_PASSWORD=§", "abc"),
        ("sasl.password: §", "kafkaPw1"),
        ("config['SECRET_KEY'] = '§'", "fl4sk-dev-key"),
        ("login user=bob password=§ ip=::1", "b0bsPw!"),
        ("DB_PASSWORD=§", "a&b;c(d)e!"),
        ("POSTGRES_PASSWORD: §", "postgres"),
        ('password = "§"', "swordfish"),
        ("password = §", "swordfish"),
        ("password = § ; the old one", "Swordfish"),
        ("conf/app.ini:3:password = §", "correct_horse"),
        ("     3\tpassword: §", "OpenSesame"),
        ("db:\n  host: db\n  password: §", "OpenSesame"),
        ("     1\tdb:\n     2\t  password: §", "correct_horse"),
        ("conf/app.yml:3:    password: §", "OpenSesame"),
        ("[global]\n   host = db\n   password = §", "sword-fish"),
        ("DB_PASSWORD='§'", "correct horse battery"),
        ("SECRET_KEY = '§'", "django-insecure-a)x7!k2#lm8&zp4^rt6*yu1"),
        ("amqp://app:§@mq", "p@ss!word"),
        ("https://§@git.example.invalid/a.git", "0a1b2c3d" * 4),
    ],
)
def test_masks_password_of_any_length_and_characters(template, secret):
    assert mask_secrets(template.replace("§", secret)) == (template.replace("§", MASK), 1)


NON_SECRET_LINES = """\
{"url":"http://localhost:3000","status":500,"user":"dev@example.com"}
1,https://example.com,2024-01-01T10:00:00,failed,dev@example.com
http://localhost:3000|500|dev@example.com
http://localhost:3000?user=dev@example.com
ssh://git@git.example.invalid:22/a.git
existingSecret: postgres-credentials-2024-prod
secret: projects/123456/secrets/db-password/versions/3
class="sk-toggleable__label-arrow"
"pwd": "OSMagics",
SSE_KEY = 'fs.s3.enableServerSideEncryption'
secretName: app-tls-2024
def load(private_key: Ed25519PrivateKeyWithSerialization, password: str | None = None): ...
    private_key: Ed25519PrivateKey
  password: string
sk-learn-RandomForestClassifier.ipynb
password = os.environ["DB_PASSWORD"]
password: ${DB_PASSWORD}
password: "{{ vault_db_password }}"
DB_PASSWORD=$(cat /run/secrets/db)
DB_PASSWORD=
DB_PASSWORD_FILE=/run/secrets/db
PWD=/home/dev/shop
max_tokens: 4096
MAX_TOKEN=4096
grep -rn login src && mkdir -p build
docker pull mongo && mkdir -p data
FIRST_PASS = 1000
pass: 1234
  google-auth: 2.35.0rc1
"generate-password": "latest",
docker run --name mysql -p3306:3306 mysql
eos_token = "</s>"
token = "identifier"
self.password = password
    password = password1
forms.py:12:    password = typed
    password=args.pw,
login(user, password=pw)
if password == "":
PASSWORD_FIELD = "password"
DB_PASSWORD = "DB_PASSWORD"
"password": "Enter your password"
print("password: " + text + " was wrong")
--- PASS: TestLogin42
first_pass = "forward"
sort_key = "created_at2"
id-token: write
credentials: 'same-origin'
"jsonwebtoken": "^9.0.2"
usage: login --password PASSWORD"""


@pytest.mark.parametrize("text", NON_SECRET_LINES.splitlines())
def test_does_not_mask_names_references_types_or_code(text):
    assert mask_secrets(text + "\n") == (text + "\n", 0)


@pytest.mark.parametrize("block_header", ["class Login:", "interface Login {", "def f(", "else:"])
def test_does_not_mask_type_annotation(block_header):
    assert mask_secrets(f"{block_header}\n    user: Name\n    password: Cipher\n")[1] == 0


FIELD_NAMES = st.sampled_from(
    ["password", "api_key", "token", "url", "user", "DB_PASSWORD", "note"]
)
TEXT_FRAGMENTS = [
    *PASSWORDS,
    *"\"'\\,:@=&; \n",
    "https://db",
    "3000",
    "dev@example.com",
    "password",
    "token",
]
FIELD_VALUES = (
    st.none() | st.integers() | st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=6).map("".join)
)


@given(st.dictionaries(FIELD_NAMES, FIELD_VALUES), st.sampled_from([(",", ":"), (", ", ": ")]))
def test_masking_preserves_json_fields(record, separators):
    masked = json.loads(mask_secrets(json.dumps(record, separators=separators))[0])
    assert list(masked) == list(record)
    assert all(
        masked[name] == value or MASK_PATTERN.search(masked[name]) for name, value in record.items()
    )


@given(st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=12).map("".join))
def test_masking_preserves_line_count_and_is_idempotent(text):
    masked, _ = mask_secrets(text)
    assert masked.count("\n") == text.count("\n")
    assert mask_secrets(masked)[0] == masked
