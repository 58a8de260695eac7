"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import sys
import tomllib
from unittest.mock import Mock

import orjson
import pytest

from stream_detector.cli.app import app
from stream_detector.config import Settings, build_settings
from stream_detector.config.feature import FeatureSettings
from tests.conftest import ROOT
from tests.pipeline.stream import Stream, normal

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", Mock())  # in one example only
    exec("\n".join(blocks(page, "python")), {})


@pages_with("toml")
def test_settings_examples_are_valid(page):
    for block in blocks(page, "toml"):
        tree = tomllib.loads(block)
        source = tree.get("input", {})
        if "values" not in source and source.get("format") != "otlp":  # these imply the features
            tree["input"] = {"key": "host", "features": list(tree.get("feature", "x"))} | source
        assert build_settings(tree).input.features


@pages_with("sh")
def test_commands_parse(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"(?:^|\| )stream-detector (.*)", text, re.MULTILINE):
        words = shlex.split(re.split(r" [|>]", line)[0], comments=True)
        assert app.parse_args(words, exit_on_error=False)


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_setting_is_documented():
    tables = re.split(r"^## ", (ROOT / "docs/settings.md").read_text(), flags=re.MULTILINE)
    for name, field in Settings.model_fields.items():
        section = FeatureSettings if name == "feature" else field.annotation
        (table,) = (table for table in tables if table.startswith(f"`[{name}"))
        assert [setting for setting in section.model_fields if f"`{setting}`" not in table] == []


def test_the_example_alert_has_the_fields_of_a_real_one():
    stream = Stream()
    stream.send([*normal(200), {"x": 10}])
    (real,), example = stream.alerts, orjson.loads(blocks(ROOT / "docs/outputs.md", "json")[0])
    assert (list(example), list(example["features"][0])) == (list(real), list(real["features"][0]))
