"""Tests of redacted copies. All secrets are fake."""

import configparser
import io
import json
import os
import tomllib
from xml.etree import ElementTree

import pytest
import yaml
from dotenv import dotenv_values
from hypothesis import given, strategies as st

from mcp_shell.secrets.redaction import HIDDEN_NOTICE, Redactor


def redact_text(name, text):
    return Redactor().redact_text(name, text).decode()


def test_dotenv_keeps_names_booleans_and_short_numbers():
    text = (
        "# old: CANARY\nexport PORT=8080\nDEBUG=true\nEMPTY=\nPIN=1234\nTOKEN_TTL=60\r\n"
        'KEY="CANARY\nCANARY" # CANARY\nDB=postgresql://app:CANARY@db/app\nCHAT=1234567890\n'
        'ADMIN=canary@corp.invalid\nHOSTS=["CANARY"]\nSAME=CANARY\n'
    )
    assert dotenv_values(stream=io.StringIO(redact_text(".env.local", text))) == {
        "PORT": "8080",
        "DEBUG": "true",
        "EMPTY": "",
        "PIN": "redacted-1",
        "TOKEN_TTL": "60",
        "KEY": "redacted-2",
        "DB": "postgresql://redacted-3.invalid/redacted",
        "CHAT": "999999999",
        "ADMIN": "redacted-4@example.com",
        "HOSTS": '["redacted-5"]',
        "SAME": "redacted-5",
    }


@pytest.mark.parametrize(
    ("name", "text", "parse"),
    [
        ("secrets.json", '{"db": {"port": 5432, "tls": true, "user": "CANARY"}}', json.loads),
        (
            "secrets.yml~",
            "db: {port: 5432, tls: true, user: !vault CANARY} # CANARY",
            yaml.safe_load,
        ),
        ("secrets.toml", '[db]\nport = 5432\ntls = true\nuser = "CANARY"', tomllib.loads),
    ],
)
def test_structured_file_keeps_structure_and_types(name, text, parse):
    expected = {"db": {"port": 5432, "tls": True, "user": "redacted-1"}}
    assert parse(redact_text(name, text)) == expected


def test_nested_tfvars_keeps_structure_and_types():
    text = (
        '/* CANARY */\ndb = {\n  port = 5432 // CANARY\n  users = [{ "name": "CANARY" }]\n}\n'
        "key = <<-EOT\n  CANARY\n  EOT\ntls = true\n"
    )
    assert redact_text("prod.tfvars", text) == (
        'db = {"port": 5432, "users": [{"name": "redacted-1"}]}\nkey = "redacted-1"\ntls = true\n'
    )


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-8-sig"])
def test_copy_keeps_encoding(tmp_path, encoding):
    (tmp_path / ".env").write_text("PORT=80\r\nKEY=CANARY\r\n", encoding)
    expected = "PORT=80\nKEY=redacted-1\n".encode(encoding)
    assert Redactor().redact_file(str(tmp_path / ".env")) == expected


def test_ini_and_xml_keep_structure():
    parser = configparser.ConfigParser()
    parser.read_string(redact_text("credentials", "[default]\nkey = CANARY\n  CANARY\n"))
    assert dict(parser["default"]) == {"key": "redacted-1"}
    xml = redact_text(
        "settings.xml", '<a xmlns="urn:x"><b c="CANARY">CANARY</b><!-- CANARY --></a>'
    )
    element = ElementTree.fromstring(xml).find("{urn:x}b")
    assert (element.attrib, element.text) == ({"c": "redacted-1"}, "redacted-1")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("id_rsa", "-----BEGIN RSA PRIVATE KEY-----\nCANARY==\n-----END RSA PRIVATE KEY-----\n"),
        ("password.txt", "CANARY: CANARY\n"),
        (".token", "CANARY==\n"),
        (".env", "CANARY\n"),
        ("secrets.json", '{"a": "CANARY'),
        ("secrets.csv", "CANARY,CANARY\nCANARY,CANARY\n"),
        pytest.param("secrets.yaml", "[" * 5000, id="deep-nesting"),
        ("secrets.yaml", "&a [*a]"),
    ],
)
def test_file_without_valid_structure_shows_only_notice(name, text):
    assert redact_text(name, text).encode() == HIDDEN_NOTICE


@pytest.mark.parametrize(
    ("name", "text", "secret"),
    [
        ("secrets.json", '{"tokens": {"q8Zt4Lm2x7Wd": "kim"}}', "q8Zt"),
        ("secrets.yaml", "passwords:\n  admin: 4711", "4711"),
        ("secrets.yaml", "- name: DB_PASSWORD\n  value: 4711", "4711"),
        (".env", "KEY=-----BEGIN\nMIIEvQIBADANBg\nkqhkiG==\n", "kqhkiG"),
    ],
)
def test_secret_is_not_kept_as_name_or_number(name, text, secret):
    assert secret not in redact_text(name, text)


def test_missing_file_and_named_pipe_show_only_notice(tmp_path):
    os.mkfifo(tmp_path / ".env")
    copies = {Redactor().redact_file(str(tmp_path / name)) for name in (".env", "missing.env")}
    assert copies == {HIDDEN_NOTICE}


JSON_VALUES = st.recursive(
    st.text(max_size=5).map("CANARY{}".format) | st.booleans(),
    lambda children: st.lists(children) | st.dictionaries(st.sampled_from("abc"), children),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from("abc"), JSON_VALUES, min_size=1))
def test_no_string_survives_in_json_or_yaml(data):
    for name, text in (("secrets.json", json.dumps(data)), ("secrets.yaml", yaml.safe_dump(data))):
        copy = redact_text(name, text)
        assert "CANARY" not in copy
        assert yaml.safe_load(copy).keys() == data.keys()
