"""Tests of finding known values, and of choosing them from files. All secrets are fake."""

import re
import subprocess

import pytest
from hypothesis import given, strategies as st

from mcp_shell.secrets.file_values import extract_hidden_secrets, extract_secrets
from mcp_shell.secrets.masking import Placeholders
from mcp_shell.secrets.public_files import is_public_file
from mcp_shell.secrets.value_index import ValueIndex
from tests.support import BASH, requires_programs

SECRET = "q8Zt4Lm2x7Wd9Rk3Vn6H"


def mask_values(text, *values):
    index = ValueIndex()
    index.add_values(values)
    return Placeholders().replace_spans(text, index.find_spans(text))[0]


@requires_programs("rev", "od", "base64")
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cut -c1-16", "key=[masked]\n"),
        ("cut -c12-", "[masked]\n"),
        ("rev", "[masked]=yek\n"),
        ("tr a-z A-Z", "KEY=[masked]\n"),
        ("fold -w 10", "key=[masked]\n[masked]\n[masked]\n"),
        ("base64", "a2V5PX[masked]Cg==\n"),
        ("grep --color=always -e 4Lm2", "key=[masked]\n"),
        ("od -An -w40 -tx1", " 6b 65 79 3d [masked] 0a\n"),
        ("od -c", "0000000 k e y = [masked]\n[masked] \\n\n0000031\n"),
    ],
)
def test_masks_transformed_value(command, expected):
    output = subprocess.check_output([BASH, "-c", command], input=f"key={SECRET}\n", text=True)
    assert re.sub(" +", " ", mask_values(output, SECRET)) == expected


@given(st.text(" \n\\:=é,xyz", max_size=9), st.text(" \n\\:=é,xyz", max_size=9))
def test_masks_exactly_the_value_at_any_alignment(prefix, suffix):
    for value in (SECRET, "Tr0ub4d&", "ab1cd2"):
        text = f"{prefix}({value}){suffix}"
        assert mask_values(text, value) == f"{prefix}([masked]){suffix}"


def test_masks_short_password_that_is_joined_to_its_name():
    assert mask_values("PWDmaple1234", "maple1234") == "PWD[masked]"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("postgres", "image: postgres"),
        ("123456", "123456 rows"),
        ("postgres123", "image: postgres"),
        ("hunter42", "hunter421"),
        ("django-insecure-" + SECRET, 'PREFIX = "django-insecure-"'),
        (SECRET, f"ssh-ed25519 AAAA{SECRET} dev"),
    ],
)
def test_leaves_words_prefixes_and_public_keys(value, text):
    assert mask_values(text, value) == text


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("db.yaml", "kind: Secret\ndata:\n  DATABASE_URL: §\n"),
        ("task.json", '{"environment": [{"value": "§", "name": "DB_PASSWORD"}]}'),
        ("app.yaml", "passwords:\n  admin: §\n"),
        ("app.yaml", "db:\n  password: >-\n    §\n"),
        ("appsettings.json", '{"Jwt": {"Key": "§"}}'),
        ("site.xml", "<a><property><value>§</value><name>db.password</name></property></a>"),
        ("users.csv", "name,password\nkim,§\n"),
        ("main.tf", 'variable "db_password" {\n  type = string\n  default = "§"\n}\n'),
        ("config.js", 'const password = process.env.DB_PASSWORD || "§"'),
        ("app.properties", "mail.password=${MAIL_PASSWORD:§}"),
        ("push.sh", "docker login -u ci -p § registry.example.invalid"),
    ],
)
def test_extracts_value_by_structure(name, template):
    assert extract_secrets(name, template.replace("§", SECRET)) == {SECRET}


def test_hidden_file_yields_random_values_but_no_identifiers():
    text = (
        f"MAILER={SECRET}\nHOOK=https://a.invalid/in/{SECRET}x\nREGION=us-east-1\nMODEL=gpt-4o-mini\n"
        "COMMIT_SHA=9f8e7d6c5b4a3f2e\nAPP_CREDENTIALS=service-account-prod.json\n"
    )
    assert extract_hidden_secrets(".env", text) == {SECRET, SECRET + "x"}


CERTIFICATE = "-----BEGIN CERTIFICATE-----\nabc\n-----END CERTIFICATE-----\n"
TEMPLATE = "kind: Secret\ndata:\n  password: {{ .Values.password | b64enc }}\n"


@pytest.mark.parametrize(
    ("name", "public_text", "secret_line"),
    [
        ("ca.pem", CERTIFICATE, CERTIFICATE.replace("CERTIFICATE", "PRIVATE KEY")),
        ("secrets.yaml", TEMPLATE, "  admin: marmalade\n"),
        (".npmrc", "//r.invalid/:_authToken=${NPM_TOKEN}\n", "_password=marmalade\n"),
        ("overview.md", "How to rotate\n", f"Use {SECRET}\n"),
    ],
)
def test_file_is_public_only_without_secret(name, public_text, secret_line):
    assert is_public_file(name, public_text)
    assert not is_public_file(name, public_text + secret_line)
