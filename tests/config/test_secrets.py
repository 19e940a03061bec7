import json
import os
import random
import string

import pytest
from omegaconf import OmegaConf

from expkit.config.secrets import conceal, scrub

SECRET = "x9Lq7Zr2Wm4Tv8Kp1Bn6Yc3D"


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})


@pytest.mark.parametrize(
    "text",
    [
        "https://ann:@@@example.invalid/data",
        "postgres://ann:a@b@@@localhost/db",
        "https://example.invalid/a?alt=media&X-Goog-Signature=@@",
        "git clone https://ghp_@@@example.invalid/repo",
        "using hf_@@ to log in",
        'API_KEY = "@@"',
        "+    api_key: str = '@@'",
        'os.environ["HF_TOKEN"] = "@@"',
        "-export WANDB_KEY=@@",
        "aws_secret_access_key = /@@",
        "password: @@",
        'password = "two words @@"',
        '{"accessToken": "@@"}',
        "{api_key:@@,project:p}",
        "Authorization: Bearer @@",
        "Authorization: Basic @@",
        "login --api-key @@",
        "+-----BEGIN RSA PRIVATE KEY-----\n+@@\n+@@\n+-----END RSA PRIVATE KEY-----",
        '"-----BEGIN PRIVATE KEY-----\\n@@@@\\n',
    ],
)
def test_what_looks_like_a_secret_is_scrubbed(text):
    scrubbed = scrub(text.replace("@@", SECRET))
    assert SECRET not in scrubbed
    assert scrub(scrubbed) == scrubbed


@pytest.mark.parametrize(
    "text",
    [
        "token = tokenizer.encode(text)",
        "token = next_token",
        "pass `token=False` to hf_api.CommitOperationDelete",
        "if token == something:",
        "api_key = os.environ['API_KEY']",
        "password = getpass()",
        "connect(password=password, api_key=self.api_key)",
        "token: Optional[str] = None",
        "Unexpected token: newline",
        "loss per token: 0.123456, ms/token=12.3456",
        "pad_token='<|endoftext|>' max_tokens=1000000",
        "image_key=pixel_values second_pass=enabled",
        "hf_pretrained_model_name_or_path sk-learn-baseline-second-run",
        "logger.args.api_key='${oc.env:EXPKIT_SECRET_LOGGER_ARGS_API_KEY}'",
        "https://ann:${oc.env:PASSWORD}@example.invalid/",
        "http://127.0.0.1:8080/a@b ssh://git@example.invalid/repo",
        "it starts with -----BEGIN PRIVATE KEY-----. The rest of this text stays as it is.",
        "commit 1960d8c1960d8c1960d8c1960d8c1960d8c1960d",
    ],
)
def test_innocent_text_survives(text):
    assert scrub(text) == text


def test_the_environments_secrets_are_scrubbed_however_they_are_printed(tmp_path):
    odd = 'we"ird\\ va/lue'
    os.environ.update(MY_TOKEN=odd, DATABASE=f"db://ann:{SECRET}@localhost", AWS_SECRET="/a1b2c3d4")
    os.environ.update(SIGNING_KEY="first line of the key\nsecond line of the key")
    for printed in (odd, repr(odd), json.dumps(odd), SECRET, "/a1b2c3d4", "second line of the key"):
        assert scrub(printed).strip("'\"") == "***"
    os.environ.update(APP_CREDENTIALS=str(tmp_path), USE_TOKEN="false", TOKENIZERS="parallel")
    assert scrub(f"{tmp_path} false parallel") == f"{tmp_path} false parallel"


def test_a_concealed_config_holds_no_secret_and_resolves_to_itself():
    rng = random.Random(0)
    for _ in range(50):
        a, b, c, d = ("".join(rng.choices(string.ascii_letters + "_-", k=20)) for _ in range(4))
        pin = rng.randrange(10**7, 10**8)
        args = {"api_key": a, "password": pin, "urls": [f"https://u:{b}@h/?token={c}&n=1"]}
        tree = {"args": args, "flags": f"-v --password={d} -q", "note": f"see {a}"}
        concealed = conceal("", tree)
        assert not any(str(it) in json.dumps(concealed) for it in (a, b, c, d, pin))
        assert conceal("", concealed) == concealed
        assert OmegaConf.to_container(OmegaConf.create(concealed), resolve=True) == tree
        os.environ.clear()


def test_innocent_settings_are_left_as_they_are(tmp_path):
    tree = {"image_key": "jpg", "pad_token": "[PAD]", "credentials": str(tmp_path), "token": True}
    assert conceal("", tree) == tree


def test_a_secret_from_the_environment_is_referred_to_by_its_own_variable():
    os.environ["PLAIN_NAME"] = SECRET
    for _ in range(2):
        assert conceal("api_key", SECRET) == "${oc.env:PLAIN_NAME}"
    assert scrub(SECRET) == "***"


@pytest.mark.parametrize(
    "unit",
    ["a", " ", "BEGIN ", "token", "token=", "token='", "token=a.", "://a:", "&key", "sk-", "${a"],
)
def test_long_lines_are_scrubbed_in_one_pass(unit):
    """A pattern that took quadratic time would need hours for these."""
    for start in ("", "password=", "://", "?", "-----BEGIN PRIVATE KEY-----"):
        line = start + unit * (300_000 // len(unit))
        assert SECRET not in scrub(f"{line}\npassword={SECRET}")


def test_a_secret_beside_a_reference_is_concealed(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    concealed = conceal("task.run", "curl https://me:hunter2x@host/${NAME} > ${oc.env:OUT}")
    assert "hunter2x" not in concealed and concealed.endswith("/${NAME} > ${oc.env:OUT}")
