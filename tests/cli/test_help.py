import re

import pytest

from fundusgraph.cli import main
from fundusgraph.stages import STAGES


def test_help_lists_the_users_commands_and_the_stages_only_on_request(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    listed = set(re.findall(r"^    (\w+)", capsys.readouterr().out, re.MULTILINE))
    assert listed >= {"init", "check", "grade", "stages"}
    assert listed.isdisjoint(STAGES)
    assert main(["stages"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(STAGES)


def test_a_stage_proposes_the_id_nearest_to_an_unknown_one(finished, capsys):
    assert main(["table", "mian", *finished.options]) == 1
    assert "unknown id 'mian'. Did you mean 'main'?" in capsys.readouterr().err
