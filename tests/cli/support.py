from functools import cache
from unittest.mock import patch

import typer
from typer.testing import CliRunner

from dsguard.cli.app import make_app

app = make_app()
_built_once = cache(typer.main.get_command)  # building the commands takes as long as a small check


def run(*arguments, **environment):
    arguments = list(map(str, arguments))
    with patch("typer.testing._get_command", _built_once):
        return CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False, prog_name="dsguard")
