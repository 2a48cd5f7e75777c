"""The pages' Python runs, and their YAML and C++ are this folder's."""

import re
from pathlib import Path

import pytest

from toolchain import ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["functions.md", "pytorch.md"])
def test_python_runs(calls, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    code = "\n".join(blocks(page, "python"))
    assert "assert" in code
    exec(compile(code, page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("language", ["yaml", "cpp"])
def test_excerpts_are_current(language):
    source = Path(__file__).with_name(f"calls.{language}").read_text()
    excerpts = blocks("functions.md", language)
    assert excerpts and [excerpt for excerpt in excerpts if excerpt not in source] == []
