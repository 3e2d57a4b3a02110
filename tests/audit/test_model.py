"""The mechanics, with a tiny random backbone. tests/evidence has the real one."""

import importlib.util
import json
import os
import time

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

import dsguard
from dsguard.parallel import no_progress
from tests import builders as b
from tests.audit import scenes as s
from tests.cli.support import run
from tests.inspecting import inspect_dataset

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
probes, backbone = (pytest.importorskip(f"dsguard.auditing.{name}") for name in ("probes", "backbone"))
from dsguard.auditing.features import Features  # noqa: E402
from dsguard.auditing.model import find_model  # noqa: E402
from dsguard.auditing.placing import Judge  # noqa: E402
from dsguard.auditing.samples import Sample, Samples, teachers_among  # noqa: E402
from dsguard.auditing.sights import Sight  # noqa: E402

SMALL = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 28, "image_size": 56}


def saved(folder, config, seed=0):
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("model"), transformers.Dinov2Config(**SMALL))


@pytest.fixture(autouse=True)
def looked_at(monkeypatch, tmp_path):
    """What the backbone has been given: a 0 for each whole image, and the count of each batch of crops."""
    monkeypatch.setenv("DSGUARD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(probes, "_LANDMARKS", 96)
    calls, grid, crops = [], backbone.Backbone.grid, backbone.Backbone.crops
    monkeypatch.setattr(backbone.Backbone, "grid", lambda *given: calls.append(0) or grid(*given))
    monkeypatch.setattr(backbone.Backbone, "crops", lambda *given: calls.append(len(given[2])) or crops(*given))
    return calls


def test_second_run_looks_only_at_what_changed(embedder, looked_at, tmp_path):
    root = s.build(tmp_path / "data", s.FOUR_FAULTS)
    before, report = b.snapshot(root), s.audit(root, embedder=embedder, min_score=0)
    assert (looked_at.count(0), sum(looked_at), b.snapshot(root)) == (30, 89, before)
    assert s.first(report, "suspect-class").pointer == s.PLACES["suspect-class"]  # colours need no training
    assert all(0 <= each["score"] <= 1 and "suggestion" in each for each in json.loads(report.to_json())["findings"])
    looked_at.clear()
    assert s.audit(root.rename(tmp_path / "moved"), embedder=embedder, min_score=0).findings == report.findings
    assert looked_at == []
    b.annotation(bbox=[5, 5, 20, 20])(tmp_path / "moved")
    (damaged := sorted(tmp_path.glob("cache/features/*/*.npz"))[0]).write_bytes(damaged.read_bytes()[:-500])
    s.audit(tmp_path / "moved", embedder=embedder)
    assert sorted(looked_at) == [0, 1, 3]


def test_it_resumes_after_an_interruption(embedder, looked_at, tmp_path, monkeypatch):
    root, grid = s.build(tmp_path / "data"), backbone.Backbone.grid

    def stop_at_the_eleventh(*given):
        if looked_at.count(0) == 10:
            raise KeyboardInterrupt
        return grid(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(backbone.Backbone, "grid", stop_at_the_eleventh)
        s.audit(root, embedder=embedder)
    old = next(tmp_path.glob("cache/features/*")) / "unused.npz"
    old.touch()
    os.utime(old, (time.time() - 40 * 24 * 3600,) * 2)
    s.audit(root, embedder=embedder)
    assert (looked_at.count(0), old.exists()) == (30, False)


def test_no_cache_leaves_nothing_and_rare_classes_are_named(embedder, tmp_path):
    rare = b.edit_json(lambda document: document["categories"].append({"id": 9, "name": "kite"}), s.SPLITS)
    root = s.build(tmp_path / "data", rare, b.annotation(category_id=9), b.remove("images/val/22.png"))
    report = s.audit(root, embedder=embedder, cache=False, min_score=0)
    assert not (tmp_path / "cache").exists()
    assert ("suspect-class", "/annotations/7") not in s.suspects(report)
    assert any("to judge the class of kite:" in each for each in report.dataset.remarks)
    assert "not audited: 1 image missing, damaged or too large to decode" in report.dataset.remarks


def test_other_weights_have_other_features(embedder, tmp_path):
    assert (
        find_model(str(embedder)).digest
        != find_model(str(saved(tmp_path, transformers.Dinov2Config(**SMALL), 1))).digest
    )


@pytest.mark.parametrize(
    "config",
    [
        lambda: transformers.ViTConfig(**SMALL, intermediate_size=24),
        lambda: transformers.Dinov2WithRegistersConfig(**SMALL),
        lambda: transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16, 24], depths=[1, 1, 1]),
    ],
    ids=["vit", "registers", "resnet"],
)
def test_grid_has_the_layout_of_the_picture(config, tmp_path):
    picture = Image.new("RGB", (400, 200))
    picture.paste("white", (300, 0, 400, 100))
    model = backbone.Backbone(find_model(str(saved(tmp_path, config()))), "cpu")
    grid = model.grid(picture)
    change = np.linalg.norm(grid - model.grid(Image.new("RGB", (400, 200))), axis=2)
    y, x = np.divide(np.unravel_index(change.argmax(), change.shape), change.shape)
    assert (x > 0.7, y < 0.55, round(grid.shape[1] / grid.shape[0])) == (True, True, 2)
    assert model.crops(picture, np.array([[0, 0, 0.5, 0.5], [0.99, 0.99, 1, 1]])).shape == (2, 48)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_gpu_gives_the_features_of_the_cpu(embedder):
    cpu, gpu = (backbone.Backbone(find_model(str(embedder)), device).grid(s.picture(0)) for device in ("cpu", "auto"))
    assert torch.cuda.max_memory_allocated() > 0
    np.testing.assert_allclose(gpu, cpu, atol=0.02)


def test_copies_share_a_fold(tmp_path):
    root = s.build(tmp_path, b.copy("images/train/00.png", "images/val/27.png"))
    s.picture(1).point(lambda value: value + 3).save(root / "images/train/12.png")
    context = inspect_dataset(root).context
    folds = probes.folds_of(context, Samples(context, True).all)
    assert (folds[0], folds[1]) == (folds[27], folds[12])
    assert len(set(folds)) == probes.FOLDS


def test_probe_never_sees_its_own_fold():
    vectors, folds = np.eye(20, dtype=np.float32), np.arange(20) % 10
    kernel, targets = probes.Kernel(vectors, 1), (folds == 3)[:, None]
    probe = probes.Probe(kernel, kernel.likeness(vectors), targets, folds, 0.01)
    assert probe.held_out(kernel.likeness(vectors), folds)[folds == 3].max() == 0
    assert probe(kernel.likeness(vectors), 4)[folds == 3].min() > 0.9


def test_teachers_are_few_and_include_a_rare_class(tmp_path, monkeypatch):
    monkeypatch.setattr("dsguard.auditing.samples._MOST_TEACHERS", 8)
    rare = b.edit_json(lambda document: document["categories"].append({"id": 9, "name": "kite"}), s.SPLITS)
    context = inspect_dataset(s.build(tmp_path, rare, b.annotation(category_id=9))).context
    rows = [each.row for each in teachers_among(Samples(context, True).all)]
    assert (len(rows) <= 8, 2 in rows) == (True, True)


def test_code_in_a_model_is_not_run(embedder, tmp_path):
    folder = saved(tmp_path / "model", transformers.Dinov2Config(**SMALL))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    b.put(folder / "config.json", {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}})
    with pytest.raises(dsguard.UsageError, match="does not load"):
        backbone.Backbone(find_model(str(folder)), "cpu")
    assert not (tmp_path / "ran").exists()


def test_model_with_missing_weights_is_refused(tmp_path):
    folder = saved(tmp_path, transformers.Dinov2Config(**SMALL))
    transformers.Dinov2Config(**SMALL | {"num_hidden_layers": 2}).save_pretrained(folder)
    with pytest.raises(dsguard.UsageError, match="lacks some of its weights"):
        backbone.Backbone(find_model(str(folder)), "cpu")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--embedder", "nobody/nothing"], "hf download nobody/nothing"),
        (["--embedder", "."], "needs a config.json"),
        (["--labels-only"], "or pass --predictions"),
        (["--min-score", "2"], "from 0 to 1"),
        (["--predictions", "nowhere"], "does not exist"),
    ],
)
def test_it_says_why_it_cannot_run(flags, said, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.chdir(s.build(tmp_path / "data"))
    done = run("audit", ".", *flags)
    assert (done.exit_code, said in done.stderr) == (2, True)


def test_without_the_extra_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    done = run("audit", ".")
    assert (done.exit_code, "[audit]" in done.stderr) == (2, True)


def test_no_model_is_needed_for_rules_that_use_none(tmp_path):
    report = s.audit(s.build(tmp_path / "data"), embedder=tmp_path, select=["poor-image"])
    assert any(each.startswith("the labels were not audited") for each in report.dataset.remarks)


def test_evenly_spaced_labelled_images_are_in_different_folds(tmp_path):
    context = inspect_dataset(s.build(tmp_path)).context
    samples = [each if each.row % 10 == 3 else replace(each, boxes=each.ignored) for each in Samples(context, True).all]
    assert len(set(probes.folds_of(context, samples)[3::10])) == 3


def test_crowd_that_is_not_seen_casts_no_doubt_on_other_images():
    def sample(row, boxes):
        return Sample(row, np.arange(len(boxes)), boxes, boxes, np.zeros(len(boxes), int), boxes[:0], 1)

    def blind(sample):
        return Sight(np.empty((0, 4)), np.empty(0), np.empty(0, int), lambda boxes: np.zeros((len(boxes), 1)))

    starts = np.random.default_rng(0).random((5000, 2)) * 0.99
    crowd = sample(0, np.hstack([starts, starts + 0.002]))
    others = [sample(row, np.array([[0.1, 0.1, 0.4, 0.4], [0.5, 0.5, 0.8, 0.8]])) for row in range(1, 12)]
    assert max(each.score for each in Judge([crowd, *others], blind).suspicions(others[0])) < 0.3


def features_of(root, embedder, folder):
    context = inspect_dataset(root).context
    return Features(context, find_model(str(embedder)), "cpu", folder), Samples(context, True).all[0]


def test_features_that_another_run_replaced_are_made_again(embedder, tmp_path):
    features, sample = features_of(s.build(tmp_path / "data"), embedder, tmp_path)
    features.compute([replace(sample, boxes=sample.boxes / 2)], no_progress)
    assert len(features.crops(sample)) == 3
    grid = features.grid(sample)
    next(tmp_path.glob("*.npz")).unlink()
    np.testing.assert_array_equal(features.grid(sample), grid)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (b.remove("images/train/00.png"), "no longer be read"),
        (b.copy("images/val/20.png", "images/train/00.png"), "changed"),
    ],
)
def test_image_that_changes_meanwhile_is_not_cached(change, said, embedder, tmp_path):
    features, sample = features_of(s.build(tmp_path / "data"), embedder, tmp_path)
    change(tmp_path / "data")
    with pytest.raises(dsguard.UsageError, match=said):
        features.compute([sample], no_progress)
    assert not list(tmp_path.glob("*.npz"))


@pytest.mark.filterwarnings("error")
def test_odd_metadata_is_passed_over(embedder, tmp_path):
    root = s.build(tmp_path / "data")
    s.picture(0).save(root / "images/train/00.png", exif=b"Exif\0\0not a TIFF header")
    s.picture(1).convert("P").save(root / "images/train/01.png", transparency=bytes([0, 128, 255]))
    assert any(each.startswith("audited 30 images") for each in s.audit(root, embedder=embedder).dataset.remarks)
