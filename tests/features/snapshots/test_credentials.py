"""No credential stays in a snapshot's file, and no ordinary value is taken for one."""

import re
import sys
import types

import pandas as pd
import pytest

from raydbg.common import credential_rules
from raydbg.worker_hook.core.inspection.credentials import Credentials
from tests.support.snapshots import ask, listed, members_of, round_trip

S = "Fake1" + "9c3be07d41aa" * 2  # A made-up secret.
TEXTS = [
    *(
        f"{prefix}{S}"
        for prefix in ("hf_", "sk-", "sk-ant-api03-", "sk_live_", "ghp_", "glpat-", "xoxb-", "gsk_", "AIza")
    ),
    *(f"postgres://app:{S}@db/x", f"redis://:{S}@cache", f"https://{S}@git.test/a", f"amqp://app:a/b@c{S}@mq"),
    *(f"https://a.test/x?a=1&{name}={S}&b=2" for name in ("token", "key", "sig", "X-Amz-Signature", "access_token")),
    *(
        f"host=db password={S} user=app",
        f"Server=db;Pwd={S};",
        f"AccountName=a;AccountKey={S}==;",
        f"jdbc:x://h?password={S}",
    ),
    *(f"Authorization: {scheme} {S}" for scheme in ("Bearer", "Basic", "Token", "AWS4-HMAC-SHA256 Credential=a,")),
    *(f"Cookie: theme=dark; id={S}", f"X-Api-Key: {S}", f"PRIVATE-TOKEN: {S}", f"GET / HTTP/1.1\r\nCookie: a={S}\r\n"),
    *(f"curl -s -u app:{S} https://a.test", f"mysql -u app -p{S} db", f"sshpass -p {S} ssh a", f"wandb login {S}"),
    *(f"train.py --hub-token {S}", f"docker login -u a -p {S}", f"export PGPASSWORD={S}", f"redis-cli -h a -a {S}"),
    *(f'{{"client_secret": "{S}"}}', f'"{{\\"password\\": \\"{S}\\"}}"', f"<password>{S}</password>", f"pw:\t{S}"),
    *(f"- name: DB_PASSWORD\n  value: {S}", f'<add key="Password" value="{S}" />', f"machine a login b password {S}"),
    *(f"-----BEGIN OPENSSH PRIVATE KEY-----\n{S}", f"Incorrect API key provided: {S}.", f"é İ password = '{S}'"),
    f"https://hooks.slack.com/services/T0/B0/{S}",
]
VALUES = [
    *(["mysql", "-u", "app", f"-p{S}"], ("login", "--password", S), ["curl", "--user", f"app:{S}"], ["password", S]),
    *([(b"authorization", f"Basic {S}".encode())], [["X-Api-Key", S]], [{"name": "DB_PASSWORD", "value": S}]),
    *(pd.Series({"api_key": S, "lr": "1"}), {"fs.azure.account.key.a.core.windows.net": S}, {"openai_keys": {"a": S}}),
    *({"wandb": {"key": S}}, {b"pass": S}, {"SECRET_KEY_BASE": bytearray(S.encode())}, {S: 1, "pw": S}, {f"hf_{S}"}),
    *(types.SimpleNamespace(name="HF_TOKEN", value=S), types.SimpleNamespace(clientSecret=S), [S, f"s3://a:{S}@b"]),
    *(["-----BEGIN RSA PRIVATE KEY-----", "AAAA", S], "x" * 99_990 + f" password={S}", {"auth": ("app", S)}),
]
LINES = [
    *(f'password = "{S}"', f'login("app", password="{S}")', f'auth = ("app", "{S}")', f'wandb.login(key="{S}")'),
    *(f"# the password is {S}", f'HTTPBasicAuth("app", "{S}")', f'smtp.login("app", "{S}")', f'api_key: str = b"{S}"'),
    *(f'os.environ["HF_TOKEN"] = "{S}"', f'os.getenv("DB_PASS", "{S}")', f'dsn = "user=a password={S}"'),
    *(f'if token == "{S}": pass', f'headers = [("Authorization", "Token {S}")]', f'"""\nsecret: {S}\n"""'),
]
ORDINARY = {
    "counts": {"secret": 3200, "password": 20786},
    "tagged": [("secret", "NN"), ("cookie", "NOUN")],
    "cookie": 0.5,
    "pass": "forward",
    "question": "Tell me a secret: what is it?",
    "sample_token": "ca9a282c9e77460f8360f564131a8af5",
    "eos_token": "<|end_of_text|>",
    "pad_token": "<reserved_special_token_250>",
    "num_tokens": 4096,
    "token": "cat",
    "tokenizer": "meta-llama/Llama-3.1-8B-Instruct",
    "max_new_tokens": 20,
    "bos_token": "BOS2024token",
    "token_id": 7,
    "key": "model.layers.0.self_attn.q_proj.weight",
    "keys": ["a", "b"],
    "cache_key": "3f786850e387550fdab836ed7e6d",
    "forward_pass": "greedy",
    "file_pat": "*.jpg",
    "pwd": "/home/me",
    "secret_dim": 32,
    "auth_loss": 0.2,
    "sig": 0.1,
    "author": "someone",
    "passage": "The key is to sign in early.",
    "session": "2024-01-01_12-00-00_123456_4242",
    "url": "http://host:8080/models/a@v1",
    "store": "abfss://data@account.dfs.core.windows.net/x",
    "keypoints": [1],
    "run": "hf_llama3_8b_instruct_sft_v2",
    "task": "task-0123456789abcdefghijklmn",
    "signature": "(x: int) -> int",
    "fields": ["password", "username"],
    "prompt": "What is your password today?",
    "template": "password={password}",
    "commit": "3f786850e387550fdab836ed7e6dc881de23001b",
    "command": ["mysql", "-p", "--port", "3306"],
    "arguments": ["--max-tokens", "2048", "--eos-token", "</s>", "--key", "text"],
    "dataset_key": "train/000123.jpg",
}
ORDINARY_SOURCE = """
password = args.password
def login(user, password: str, token=None): ...
headers = {"Authorization": f"Bearer {token}", "key": "input_ids"}
line = "password: " + given + "!"
tokenizer.add_special_tokens({"pad_token": "[PAD]"})
key = jax.random.PRNGKey(seed1234)
parser.add_argument("--password", help="of the database")
"""


def stays(tmp_path, value):
    with round_trip(tmp_path / "one.snapshot", value):
        return S.encode() in (tmp_path / "one.snapshot").read_bytes()


@pytest.mark.parametrize("text", TEXTS)
def test_a_credential_in_a_text(tmp_path, text):
    assert S not in Credentials().masked(text)
    assert not stays(tmp_path, [text])
    assert not stays(tmp_path, text.encode())


@pytest.mark.parametrize("value", VALUES, ids=lambda value: repr(value)[-40:])
def test_a_credential_among_other_values(tmp_path, value):
    assert not stays(tmp_path, value)


def test_a_secret_with_no_telling_name_or_form_stays(tmp_path):
    assert stays(tmp_path, {"value": S})


@pytest.mark.parametrize("line", LINES)
def test_a_credential_in_source(line):
    masked = Credentials().masked(f"a = 1\n{line}\nb = 2\n", is_source=True)
    assert (S in masked, masked.count("\n"), masked[-6:]) == (False, line.count("\n") + 3, "b = 2\n")


def test_ordinary_values_and_source_stay(tmp_path):
    with round_trip(tmp_path / "one.snapshot", ORDINARY) as read:
        assert {name: value for name, value in read.items() if type(value) is type(ORDINARY[name])} == ORDINARY
    assert Credentials().masked(ORDINARY_SOURCE, is_source=True) == ORDINARY_SOURCE


def test_no_pattern_repeats_without_bound():
    """Bounded patterns keep a scan linear: a pattern is tried once at each place where its start is found."""
    patterns = [*credential_rules._FORMS.values(), *credential_rules._SURROUNDINGS.values()]
    for pattern in [*patterns, credential_rules._SEPARATOR, credential_rules._VALUE, credential_rules._HEADER_VALUE]:
        outside_of_sets = re.sub(r"\\.|\[(?:\\.|[^]])*\]|#.*", "", pattern)
        assert not re.search(r"[*+]|,\}", outside_of_sets), pattern


def test_credentials_are_left_out_by_name_and_by_form_and_tokens_of_text_are_not(world):
    secrets = [
        "correct-horse-1",
        "hf_" + "Ab1" * 11,
        "from-the-env-22",
        "in-a-url-333",
        "on-the-line-4444",
        "in-source-5",
    ]
    source = f"""
        import os, sys
        DB_PASSWORD = "{secrets[5]}"
        class Config: pass
        def fail(given):
            alias, config, environment = given[0], Config(), os.environ
            config.hub_token, config.eos_token, config.password_file = given[0], "<|end|>", "/run/it"
            notes = ["x" * 5000 + given[1], {{"x": os.environ["WANDB_API_KEY"].encode()}}, f"s3://me:{{given[2]}}@host"]
            headers, tokens, token, key = {{"Authorization": given[0]}}, ["the", "cat"], "cat", "layers.0.weight"
            del given
            raise ValueError(f"{{alias}} was refused")
        fail(open("given").read().split())
    """
    world.write(f"{secrets[0]} {secrets[1]} {secrets[3]}", "given")
    variables = {"PYTHONBREAKPOINT": "raydbg.set_trace", "WANDB_API_KEY": secrets[2]}
    world.start(sys.executable, world.write(source), "--api-key", secrets[4], env=variables).finish(1)
    saved = b"".join(members_of(listed(world)[0]["path"]).values()).decode()
    assert [secret for secret in secrets if secret in saved] == []
    assert ask(world, "p config.eos_token, config.password_file, tokens, token, key", "len(alias)") == [
        "('<|end|>', '/run/it', ['the', 'cat'], 'cat', 'layers.0.weight')",
        "*** Not saved: this value was left out: it looks like a credential, or holds one",
    ]


@pytest.mark.parametrize(
    "line",
    [
        'DB_PASSWORD = """SECRET"""',
        'setting = os.environ.get("DB_PASSWORD", "SECRET")',
        'argparse.ArgumentParser().add_argument("--password", type=str, default="SECRET")',
        """text = '{"api_key": "%s"}' % given""",
        'text = "db:\\n  password: " + given',
        'text = "mysql --password " + given',
        'text = "Authorization: Basic " + given',
        'text = "AWS_SECRET_ACCESS_KEY=" + given',
        'secrets = {"db": given}; text = secrets["db"]',
        "db_pass = given",
    ],
)
def test_a_credential_in_source_or_in_a_text(world, line):
    world.write("sw0rdfish-42", "given")
    source = f"import argparse, os\ndef fail(given):\n    {line}\n    del given\n    1 / 0\nfail(open('given').read())"
    world.job(source.replace('SECRET"', 'sw0rdfish-42"')).finish(1)
    (file,) = world.home.glob("snapshots/*")
    assert b"sw0rdfish" not in file.read_bytes()


def test_what_only_sounds_like_a_credential_is_kept(world):
    values = {"state_key": "model.layers.0.self_attn.q_proj.weight", "cache_key": "resnet50_imagenet_224_v2"}
    values.update(cur_token="transformer", token="tokenization", secret_dim=32, auth_loss=0.2, root="/data/imagenet")
    values.update(override="tokenizer.pad_token=<pad>", fields=["password", "username"])
    world.job(f"def fail(**given):\n    1 / 0\nfail(**{values})", K8S_SECRET="imagenet").finish(1)
    assert ask(world, "p given", "l 3, 0") == [repr(values), f"  3  \tfail(**{values})"]


def test_the_environment_is_not_saved_by_way_of_raydbgs_own_modules(world):
    world.job("import raydbg\n1 / 0", ANYTHING="only-in-the-environment").finish(1)
    assert b"only-in-the-environment" not in b"".join(members_of(listed(world)[0]["path"]).values())
