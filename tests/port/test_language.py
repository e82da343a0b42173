"""Ported statements against what R prints for them."""

from pathlib import Path

import pytest

from jointinla.port import port

SCRIPTS = (Path(__file__).parent / "language.R").read_text().split("\n\n")[1:]


def words(lines):
    return [line.split() for line in lines if line.strip()]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script[:30])
def test_a_script_prints_what_r_prints(script, capsys):
    ported = port(script)
    assert ported.refusals == []
    exec(ported.python, {})
    wanted = [line[2:] for line in script.splitlines() if line.startswith("#>")]
    assert words(capsys.readouterr().out.splitlines()) == words(wanted)
