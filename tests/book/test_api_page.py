import re

import pytest

import gaugelib
from gaugelib import figures, networks, paper
from tools.source.pages import ROOT


@pytest.mark.parametrize("module", [gaugelib, figures, networks, paper], ids=lambda m: m.__name__)
def test_the_api_page_covers_every_public_name(module):
    text = (ROOT / "book/api.md").read_text(encoding="utf-8")
    documented = re.findall(r"^\.\. auto(?:function|class):: ([\w.]+)", text, re.MULTILINE)
    mentioned = re.findall(r"`(?:figures\.)?(\w+)`", text)
    for name in module.__all__:
        if callable(getattr(module, name)):
            assert f"{module.__name__}.{name}" in documented
        else:
            assert name in mentioned
