"""The audit's own model, on drawn scenes. It is downloaded on the first run."""

import pytest

from tests.audit import scenes as s

pytest.importorskip("transformers")


def test_real_model_ranks_each_fault_first(tmp_path):
    """One test, so that the scenes are embedded once."""
    assert s.audit(s.build(tmp_path / "sound")).findings == []

    report = s.audit(s.build(tmp_path / "faults", s.FOUR_FAULTS), min_score=0)
    firsts = {rule: s.first(report, rule) for rule in s.PLACES}
    assert {rule: (each.pointer, each.score > 0.5) for rule, each in firsts.items()} == {
        rule: (pointer, True) for rule, pointer in s.PLACES.items()
    }
    label, *box = s.objects(19)[-1]
    assert firsts["suspect-missing-box"].suggestion.class_name == s.NAMES[label]
    assert firsts["suspect-missing-box"].suggestion.bbox == pytest.approx(box, abs=8)

    report = s.audit(s.build(tmp_path / "flipped", s.UPSIDE_DOWN))
    assert ["upside down" in each for each in s.messages(report)] == [True, True]
    report = s.audit(s.build(tmp_path / "renumbered", s.RENUMBERED))
    assert (["of val are numbered differently" in each for each in s.messages(report)], s.suspects(report)) == (
        [True],
        [],
    )
