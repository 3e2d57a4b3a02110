"""The fingerprints of the firing cases, as the release that first reported each one wrote them.

`python -m tests.baselines.stored` adds those of new cases. It never changes one that is there, and nor should you:
users' baselines hold the same fingerprints. Mend the code, or the builder that has changed the case's dataset.
"""

import json
import tempfile
from pathlib import Path

from tests.rules.cases import FIRING_CASES

FOLDER = Path(__file__).parent / "v1/cases"
FINGERPRINTS = {
    name: each for file in sorted(FOLDER.glob("*.json")) for name, each in json.loads(file.read_bytes()).items()
}
"""By case, the severity of each fingerprint."""


def fingerprints_of(report, rule):
    return {finding.fingerprint: str(finding.severity) for finding in report.findings if finding.rule == rule}


def add_new_cases():
    by_format = {}
    for name, (rule, case) in FIRING_CASES.items():
        if name not in FINGERPRINTS:
            with tempfile.TemporaryDirectory() as folder:
                report = case.check(case.build(Path(folder)), cache=False)
            by_format.setdefault(case.format, {})[name] = fingerprints_of(report, rule)
    for fmt, added in by_format.items():
        file = FOLDER / f"{fmt}.json"
        whole = added | (json.loads(file.read_bytes()) if file.exists() else {})
        rows = ",\n".join(f" {json.dumps(name)}: {json.dumps(whole[name])}" for name in sorted(whole))
        file.write_text(f"{{\n{rows}\n}}\n")


if __name__ == "__main__":
    add_new_cases()
