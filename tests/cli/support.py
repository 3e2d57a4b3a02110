from typer.testing import CliRunner

from dsguard.cli.app import app


def run(*arguments, **environment):
    arguments = list(map(str, arguments))
    return CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False, prog_name="dsguard")
