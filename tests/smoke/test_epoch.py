"""With {data}, a command passes only if its first epoch would end well, and fails only if that would not."""

import json
import sys
from pathlib import Path

import pytest
from PIL import Image

import dsguard
from dsguard.smoke.command import stopping
from tests import builders
from tests.smoke.support import failure, write

LOOP = Path(__file__).with_name("loop.py")
EVERYTHING = ["backward", "optimizer-step", "epoch-end", "evaluation", "checkpoint"]
TRAIN, BACKGROUNDS, VAL = 211, 3, 31  # 211 leaves one image over in batches of 5, 6 and 7, and 208 in batches of 9
TRAINVAL = "images.items += Images('val').items"  # 239 with boxes
NAN_GRADIENT = "loss = (scores - scores).square().sum().sqrt()"


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    """Each class is in every split, and the last is in one training image."""
    root = tmp_path_factory.mktemp("street")
    categories = [{"id": id, "name": name} for id, name in enumerate(("car", "person", "tram"), 1)]
    for split, numbers in (("val", range(1000, 1000 + VAL)), ("train", range(TRAIN))):
        document = {"info": {}, "images": [], "annotations": [], "categories": categories}
        for number in numbers:
            picture = Image.effect_noise((48, 48), 90).convert("RGB")
            builders.put(root / f"images/{split}/{number}.png", picture)
            document["images"].append({"id": number + 1, "file_name": f"{number}.png", "width": 48, "height": 48})
            box = {"id": number + 1, "image_id": number + 1, "bbox": [8, 8, 30, 30], "area": 900, "iscrowd": 0}
            if number >= BACKGROUNDS:
                document["annotations"].append(box | {"category_id": 3 if number in (150, 1000) else 1 + number % 2})
        builders.put(root / f"annotations/instances_{split}.json", json.dumps(document))
    return root


@pytest.fixture
def loop(street, warm_python):
    def run(flags=None, **settings):
        command = [*warm_python, LOOP, "{data}", "{tmp}", json.dumps(settings)]
        return dsguard.smoke_train(street, command=command, **{"device": "cpu"} | (flags or {}))

    return run


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"workers": 2},
        {"workers": 1, "options": {"persistent_workers": True}},
        {"reads_first": "cache"},
        {"loader": "none"},
        {"at_start": "mean = sum(features.mean() for features, _ in DataLoader(images))"},
        {"loader": "endless", "interval": 40, "workers": 2},
        {"loader": "buckets", "interval": 3},
        {"updates": "steps % 30 == 0"},
        {"updates": "index % 30 == 0"},
        {"epochs": 1, "updates": "steps % 30 == 0"},
        {"scaler": True},
        {"scaler": True, "at_loss": f"if steps < 4: {NAN_GRADIENT}"},
        {"batch": 9, "norm": True},
        {"batch": 5, "norm": True, "drops_empty": True},
        {"batch": 32, "options": {"drop_last": True}},
        {"batch": 7, "norm": True, "options": {"drop_last": True, "shuffle": False}},
        {"at_loader": "assert len(loader) >= 90, f'the interval of 90 is over the {len(loader)} batches of an epoch'"},
        {"epochs": 1, "at_start": "import traceback\ntry: import absent\nexcept ImportError: traceback.print_exc()"},
        {"epochs": 1, "at_exit": "class Noisy:\n def __del__(self): 1 / 0\nNoisy()"},
    ],
    ids=str,
)
def test_a_sound_run_reaches_everything(loop, settings):
    smoke = loop(**settings).smoke
    assert (smoke.status, smoke.reached) == ("passed", EVERYTHING), smoke
    assert [note for note in smoke.remarks if not note.startswith("It passed on a copy of")] == []


def test_a_loop_that_skips_a_batch_is_not_waited_for(loop):
    smoke = loop(batch=1, options={"shuffle": False}, skips="index == 1").smoke
    assert (smoke.reached, smoke.steps < stopping.MOST_STEPS) == (EVERYTHING, True), smoke


@pytest.mark.parametrize(("batch", "cause"), [(4, None), (5, "batch-of-one")])  # each rank has 106 images
def test_two_ranks(street, warm_python, loopback, monkeypatch, batch, cause):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", loopback["GLOO_SOCKET_IFNAME"])
    settings = {"distributed": True, "norm": True, "batch": batch}
    command = [*warm_python, LOOP, "{data}", "{tmp}", json.dumps(settings)]
    smoke = dsguard.smoke_train(street, command=command, device="cpu").smoke
    assert (smoke.cause, smoke.ranks, smoke.reached) == (cause, 2, EVERYTHING[: 2 if cause else 5]), smoke


def test_a_loader_with_an_unknown_part_of_the_copy(loop):
    part = "images.items = images.items[:len(images) * 4 // 5]"  # 15 of the copy's 19, and 168 of the source's 211
    assert "last batch may have another size" in loop(at_start=part, batch=4).smoke.remarks[-1]
    smoke = loop(at_start=part, batch=7, norm=True).smoke
    assert (smoke.status, "after failing on one of 23 images" in smoke.remarks[0]) == ("passed", True), smoke


def test_a_command_that_ends_within_its_epoch(loop):
    smoke = loop(at_step="if steps == 2: sys.exit()").smoke
    assert (smoke.status, smoke.reached) == ("passed", EVERYTHING[:2])
    assert "The command ended first" in smoke.remarks[-1]


def test_a_failure_stands_if_the_larger_copy_is_not_run_as_far(loop):
    smoke = loop({"steps": 15}, checkpoint="absent/last.pt").smoke
    assert (smoke.status, "did not get as far" in smoke.remarks[0]) == ("failed", True), smoke


def test_the_copy_is_small(loop):
    smoke = loop().smoke
    assert (smoke.images, smoke.boxes) == (19 + 4, 19 + 4 - 1)  # 19 is 211, less whole batches of 16


@pytest.mark.parametrize(
    ("settings", "cause", "reached"),
    [
        ({"at_validation": "scores.view(7)"}, "broken-evaluation", EVERYTHING[:2]),
        ({"checkpoint": "absent/last.pt"}, "unknown", EVERYTHING[:2]),
        ({"loader": "endless", "interval": 150, "checkpoint": "absent/last.pt"}, "unknown", EVERYTHING[:2]),
        ({"at_step": "assert steps < 60"}, None, EVERYTHING),
        ({"validates": False, "at_step": "assert steps < 60"}, "unknown", None),
        ({"updates": "steps % 30 == 0 and 1 / 0"}, "unknown", None),
        ({"batch": 7, "norm": True}, "batch-of-one", EVERYTHING[:2]),
        ({"batch": 9, "norm": True, "drops_empty": True}, "batch-of-one", EVERYTHING[:2]),
        ({"batch": 17, "norm": True, "drops_empty": True, "at_start": TRAINVAL}, "batch-of-one", EVERYTHING[:2]),
        ({"batch": 70, "norm": True, "clamps": True}, "batch-of-one", EVERYTHING[:2]),
        ({"val_batch": 5, "at_validation": "assert len(scores) > 1"}, "broken-evaluation", EVERYTHING[:2]),
        ({"batch": 256, "epochs": 1, "options": {"drop_last": True}}, "no-training-step", []),
        ({"at_loader": "assert len(loader) >= 500, 'the interval of 500 is too long'"}, "unknown", []),
        ({"scaler": True, "at_loss": NAN_GRADIENT}, "non-finite-loss", ["backward"]),
        ({"scaler": True, "at_loss": NAN_GRADIENT, "fused": True}, "non-finite-loss", ["backward"]),
        ({"at_start": "model.cuda()"}, "needs-gpu", []),
        ({"classes": 80, "at_validation": "'abc'[scores.shape[1] - 1]"}, "num-classes-mismatch", EVERYTHING[:2]),
    ],
    ids=str,
)
def test_a_fault_is_reached(loop, settings, cause, reached):
    smoke = loop(**settings).smoke
    assert smoke.cause == cause, smoke
    assert reached in (None, smoke.reached)


PLAIN = "import traceback\ntry: {}['lr']\nexcept KeyError: sys.exit(traceback.print_exc())"
LOGURU = "Traceback (most recent call last):\n\n> File \"a.py\", line 3, in main\n    f()\n    └ <f>\n\nKeyError: 'lr'"
RICH = "from rich.console import Console\ntry: {}['lr']\nexcept KeyError: sys.exit(Console().print_exception())"


@pytest.mark.parametrize("code", [PLAIN, f"print({LOGURU!r}); sys.exit()", RICH], ids=["plain", "loguru", "rich"])
def test_a_traceback_before_exiting_well(loop, code):
    smoke = loop({"steps": 5}, at_step=f"if steps == 2: exec({code!r})").smoke
    assert (smoke.status, smoke.error) == ("failed", "KeyError: 'lr'")


@pytest.mark.parametrize(
    "settings", [{"seed": 1}, {"seed": 2, "workers": 1}, {"loader": "buckets", "interval": 2}], ids=str
)
def test_the_rarest_label_is_trained_on_and_blamed(loop, settings):
    report = loop({"target": "detectron2"}, classes=2, **settings)
    assert (report.smoke.cause, failure(report).pointer) == ("label-out-of-range", "/annotations/147")
    assert "class tram has label 2" in failure(report).message


def test_with_no_target_the_batch_may_settle_the_class(loop):
    assert failure(loop(classes=2, batch=1)).pointer == "/annotations/147"
    assert failure(loop(classes=2, batch=19)).pointer is None  # person has id 2, and tram is the class after two


@pytest.mark.parametrize("settings", [{}, {"workers": 2}, {"reads_first": "verify"}], ids=str)
def test_steps_counts_only_the_images_that_were_trained_on(loop, settings):
    smoke = loop({"steps": 2}, **settings).smoke
    assert (smoke.status, smoke.steps, smoke.images, smoke.reached) == ("passed", 2, 4, EVERYTHING[:2])
    assert "not trained on: the run ended first." in smoke.remarks[0]
    assert smoke.remarks[1].startswith("Not reached: the end of an epoch, evaluation, a checkpoint. Leave out --steps")


def test_an_endless_run_is_stopped_and_says_how_to_get_further(loop, monkeypatch):
    monkeypatch.setattr(stopping, "MOST_STEPS", 40)
    smoke = loop({"target": "detectron2"}, loader="endless").smoke
    assert (smoke.status, smoke.reached, smoke.steps >= 40) == ("passed", EVERYTHING[:2], True)
    assert "TEST.EVAL_PERIOD" in smoke.remarks[0]


def test_a_command_that_trains_on_its_own_data(loop, street):
    smoke = loop({"target": "mmdet"}, data=str(street)).smoke
    assert (smoke.cause, smoke.images) == ("data-not-read", 0)
    assert "train_dataloader.dataset.data_root={data}" in smoke.hint
    only_validates = "data = Path(sys.argv[1]); Images('val')"
    assert "trained on images that are not in" in loop(data=str(street), at_start=only_validates).smoke.error


def test_an_image_that_only_the_copy_lacks_is_not_called_missing(loop, street):
    in_the_copy = "images.items = [(sys.argv[1] / file.relative_to(data), label) for file, label in images.items]"
    smoke = loop(data=str(street), at_start=in_the_copy).smoke
    assert (smoke.cause, "its labels from elsewhere" in smoke.error) == ("data-not-read", True)


def test_a_command_that_looks_elsewhere_keeps_its_error(loop):
    smoke = loop(data="absent").smoke
    assert (smoke.cause, smoke.error[:17]) == ("unknown", "FileNotFoundError")
    assert "had opened no file in {data}" in smoke.remarks[0]


def test_a_copy_that_another_program_reads_is_read(loop):
    smoke = loop(at_start="import os; os.system(f'cp -r {sys.argv[1]} {out}/own'); data = out / 'own'").smoke
    assert smoke.status == "passed", smoke


def test_images_that_compiled_code_opens_are_seen(needs_torch, street, tmp_path):
    pytest.importorskip("cv2")
    code = """
        import glob, cv2, torch, torchvision

        files = sorted(glob.glob(sys.argv[1] + "/images/train/*"))
        read = lambda batch: torch.tensor(cv2.imread(batch[0]).mean()) + torchvision.io.decode_image(batch[1]).sum()
        weight = torch.ones(1, requires_grad=True)
        for value in torch.utils.data.DataLoader(files, 2, collate_fn=read):
            (value * weight).backward()
    """
    command = [sys.executable, write(tmp_path / "train.py", code), "{data}"]
    assert dsguard.smoke_train(street, command=command, steps=3).smoke.images == 6


def test_dry_runs_on_empty_tensors_are_no_steps(loop):
    dry_runs = """
for size in (1, 2, 4, 8, 16):
    features = torch.empty(size, 4).to("cpu")
    (model(features).sum() * torch.nan).backward()
model.zero_grad()
"""
    smoke = loop({"steps": 2}, at_start=dry_runs).smoke
    assert (smoke.status, smoke.images) == ("passed", 4), smoke


@pytest.mark.parametrize("command", [None, ["true", "{data}"]])
def test_nothing_to_train_on_does_not_pass(needs_torch, data, command):
    options = {"classes": ["tram"], "drop_unlisted": True, "ignore": ["empty-dataset"]}
    report = dsguard.smoke_train(data, command=command, **options)
    assert (report.ok, report.smoke.cause) == (False, "empty-dataset")
