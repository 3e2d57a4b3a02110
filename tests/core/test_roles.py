import pytest

from dsguard.core.roles import role_of


@pytest.mark.parametrize(
    ("role", "names"),
    [
        ("train", ["train", "Training", "train2017", "instances_train", "trainval", "train_set", "2007_train"]),
        ("validation", ["val", "valid", "Validation", "val2017", "minival", "lvis_val_100", "eval"]),
        ("test", ["test", "testing", "test-dev2017", "testset"]),
        (None, ["valve", "contest", "trains", "interval", "default", "images", ""]),
    ],
)
def test_role(role, names):
    assert [role_of(name) for name in names] == [role] * len(names)
