"""`dsguard doctor`."""

import typer

from dsguard.cli import options, running, streams


def doctor(output: options.Output = options.OutputKind.TEXT) -> None:
    """Show versions and GPUs, and try torch's parts together."""
    from dsguard.smoke.doctor import examine

    with running.usage_errors():
        checkup = examine()
    if output is options.OutputKind.JSON:
        streams.print_document(checkup.to_json())
    else:
        from dsguard.output.smoke import print_checkup

        print_checkup(running.console(), checkup)
    raise typer.Exit(0 if checkup.ok else running.FAILED)
