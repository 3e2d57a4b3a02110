"""How dsguard prints JSON."""

import json

import msgspec


def as_json(document: object) -> str:
    try:
        text = msgspec.json.format(msgspec.json.encode(document), indent=2).decode()
    except UnicodeEncodeError:  # half a surrogate pair, which JSON can spell and UTF-8 cannot
        text = json.dumps(msgspec.to_builtins(document), indent=2)
    # The same values, spelled so that a CI runner does not take them for commands in its log.
    return text.replace("##[", "##\\u005b").replace("##vso[", "##vso\\u005b")
