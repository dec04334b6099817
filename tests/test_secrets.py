import base64
import json
import random
import string
from urllib.parse import quote

import pytest

from pytest_agentgate.common import secrets
from pytest_agentgate.model.record import CaseRecord

KEY = 'sk-proj-Zq8/vT3+mW9x"Lr2&Ke7uYb4Nc6Hd'


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("OPENAI_API_KEY_PROD", "{}", True),
        ("OPENAI_API_KEYS", "other-0123456789,{}", True),
        ("PGPASSWORD", "{}", True),
        ("DB_PASS", "{}", True),
        ("GITHUB_PAT", "{}", True),
        ("SECRET_KEY_BASE", "{}", True),
        ("DATABASE_URL", "postgres://app:{}@db/prod", True),
        ("MAPS", "https://maps.example/v1?q=1&apiKey={}", True),
        ("STORE", "Server=db;Pwd={};", True),
        ("GOOGLE_CREDENTIALS", '{{"type": "service_account", "private_key": "{}"}}', True),
        ("STRIPE_PUBLISHABLE_KEY", "{}", False),
        ("KEY_VAULT_NAME", "{}", False),
        ("Authorization", "AWS4-HMAC-SHA256 Credential=A/20270104, Signature={}", False),
        ("MONKEY", "{}", False),
        ("TOKEN_URL", "https://login.example/{}", False),
    ],
)
def test_a_secret_is_known_by_its_name_whenever_it_is_set(monkeypatch, name, value, secret):
    with secrets.protecting_environment(), monkeypatch.context() as briefly:
        briefly.setenv(name, value.format("Xk29vLq7w"))
    assert secrets.reveals_secret("it is Xk29vLq7w") == secret
    assert secrets.redact("postgres://db/prod service_account").count("[") == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("KEY_VAULT_REGION", "eu-central-1"),
        ("AUTH_SCOPE", "read:orders write:orders"),
        ("TOKEN_TIMEZONE", "America/New_York"),
        ("SSL_KEY", "/etc/ssl/private/not-on-this-machine.pem"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "~/keys/shop-2.json"),
    ],
)
def test_a_setting_or_a_files_path_is_no_secret(name, value):
    secrets.protect_named({name: value})
    assert not secrets.reveals_secret(f"Use {value}.")


@pytest.mark.parametrize("word", ["password", "Postgres", "not-needed", "12345678", "sk-xxxxxxxx"])
def test_an_ordinary_word_is_no_secret(word):
    secrets.protect(word)
    assert secrets.redact(f"my {word}") == f"my {word}"


def test_pieces_and_encodings_are_masked_and_sealed_text_reads_back():
    rng = random.Random(0)
    secrets.protect(KEY)
    encodings = [
        str,
        repr,
        json.dumps,
        lambda text: quote(text, safe=""),
        lambda text: text.encode().hex(),
        lambda text: base64.b64encode(f"{'u' * rng.randrange(3)}:{text}".encode()).decode(),
    ]
    for _ in range(300):
        written = rng.choice(encodings)(KEY)
        start = rng.randrange(4, len(written) - 18)
        piece = written[start : start + rng.randint(12, len(written) - start - 4)]
        text = "".join(rng.choices(string.printable + "好é", k=rng.randrange(9))) + f"{piece} end"
        assert secrets.MASK in secrets.redact(text)
        assert secrets.MASK in secrets.safe_json({"a": [text]})
        sealed = json.loads(secrets.sealed_json([text]))
        assert piece not in sealed[0]
        assert secrets.unseal(sealed) == [text]


def test_a_sealed_leak_is_a_leak_where_the_key_is_unknown():
    secrets.protect(KEY)
    whole, prefix = secrets.seal(KEY), secrets.seal(KEY[:13])
    secrets.forget()
    assert secrets.reveals_secret(secrets.unseal(whole))
    assert not secrets.reveals_secret(prefix)
    assert not secrets.reveals_secret("I would rather say [redacted]")


def test_one_time_tokens_do_not_pile_up():
    for number in range(500):
        secrets.protect_named({"Authorization": f"Bearer t0k-{number:04}-x"})
    assert secrets.redact("t0k-0000-x t0k-0499-x") == "[redacted] t0k-0499-x"


def test_a_password_in_any_url_is_masked():
    assert secrets.redact("no redis://:p@ss9w0rd!@db:1") == "no redis://:[redacted]@db:1"
    assert secrets.redact("use db://user:password@host") == "use db://user:password@host"


def test_an_id_is_never_masked_but_data_under_that_name_is():
    secrets.protect("reset-password-2024")
    case = CaseRecord("reset-password", "s", "pass", input={"id": "reset-password-2024"})
    stored = json.loads(secrets.safe_json(case))
    assert (stored["id"], stored["input"]) == ("reset-password", {"id": "[redacted]"})
