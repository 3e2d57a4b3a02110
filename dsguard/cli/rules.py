"""`dsguard rules`, and a rule's page for `dsguard explain`."""

from dsguard.cli import options, running, streams


def rules(output: options.Output = options.OutputKind.TEXT) -> None:
    """List the rules."""
    from dsguard.output import rule_pages
    from dsguard.rules import RULES

    if output is options.OutputKind.JSON:
        streams.print_document(rule_pages.pages_as_json(list(map(rule_pages.page_of, RULES.values()))))
    else:
        rule_pages.print_rules(running.console())


def explain_rule(name: str, output: options.OutputKind) -> None:
    from dsguard.api.config import known
    from dsguard.output import rule_pages
    from dsguard.rules import RULES

    with running.usage_errors():
        page = rule_pages.page_of(RULES[known("rule or log file", name, RULES, "`dsguard rules` lists the rules")])
    if output is options.OutputKind.JSON:
        streams.print_document(rule_pages.pages_as_json(page))
    else:
        rule_pages.print_page(running.console(), page)
