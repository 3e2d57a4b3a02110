import json
import os
import shutil
import subprocess
import sys
import threading
from functools import partial

import pytest
import s3fs
from botocore.exceptions import ClientError
from s3fs.errors import translate_boto_error

import dsguard
from dsguard.loading import scan
from dsguard.storage import DatasetPath, remote
from tests import builders as b

pytestmark = pytest.mark.xdist_group("servers")

FAULTS = {
    "coco": [b.annotation(bbox=[5, 5, -1, 9]), b.truncate(b.JPEG), b.remove("images/val/img_006.jpg")],
    "kitti": [b.kitti(box=(130, 63, 93, 96)), b.add("train/label_2/img_001.txt", "")],
    "voc": [b.voc(box=(94, 64, 94, 96)), b.add("JPEGImages/img_001.jpg", "")],
    "yolo": [b.yolo("9 0.5 0.5 0.1 0.1"), b.add("labels/train/.DS_Store", "x"), b.add("labels/val/a b#1?.txt", "0")],
}


@pytest.fixture
def upload(bucket, tmp_path):
    return lambda folder: bucket.upload(folder, f"{tmp_path.name}/{folder.name}")


@pytest.mark.parametrize("fmt", b.FORMATS)
def test_a_bucket_gives_the_report_of_a_folder(upload, tmp_path, monkeypatch, fmt):
    monkeypatch.setattr("dsguard.formats.coco.document.SLICE_BYTES", 700)
    root = b.build(fmt, tmp_path / "data", *FAULTS[fmt])
    found = dsguard.check(upload(root) + "/")
    assert found.to_json() == dsguard.check(root).to_json()
    assert found.summary.errors


@pytest.mark.parametrize(("fmt", "file"), [("coco", "annotations/instances_train.json"), ("yolo", "data.yaml")])
def test_one_file_finds_its_images(upload, tmp_path, fmt, file):
    root = b.build(fmt, tmp_path / "data", *FAULTS[fmt])
    url = upload(root)
    assert dsguard.check(f"{url}/{file}").to_json() == dsguard.check(root / file).to_json()
    assert dsguard.load(f"{url}/{file}", skip_invalid=True).root == url


def test_an_archive_in_a_bucket(bucket, tmp_path):
    root = b.build("coco", tmp_path / "data", *FAULTS["coco"])
    archive = shutil.make_archive(root, "zip", root)
    bucket.put("packed/data.zip", (tmp_path / "data.zip").read_bytes())
    assert dsguard.check("s3://datasets/packed/data.zip").to_json() == dsguard.check(archive).to_json()


@pytest.mark.parametrize("far", ["labels", "images", "both"])
def test_images_apart_from_their_labels(upload, tmp_path, far):
    labels = b.build("voc", tmp_path / "labels", b.truncate("JPEGImages/img_001.jpg"))
    images = (labels / "JPEGImages").rename(tmp_path / "pictures")
    path, folder = upload(labels) if far != "images" else labels, upload(images) if far != "labels" else images
    [finding] = dsguard.check(path, images=folder).findings
    assert (finding.rule, finding.image) == ("corrupt-image", f"{folder}/img_001.jpg")
    assert dsguard.convert(path, tmp_path / "out", to="yolo", images=folder, skip_invalid=True).images == 7


@pytest.mark.parametrize(("fmt", "to"), [("coco", "coco"), ("kitti", "yolo")])
def test_a_bucket_converts_as_a_folder_does(upload, tmp_path, fmt, to):
    root = b.build(fmt, tmp_path / "data")
    dsguard.convert(root, tmp_path / "near", to=to)
    dsguard.convert(upload(root), tmp_path / "far", to=to)
    near, far = (
        {str(p).split(side)[-1]: c for p, c in b.snapshot(tmp_path / side).items()} for side in ("near", "far")
    )
    assert far == near


def test_a_bucket_is_fixed_into_a_folder(upload, tmp_path):
    root = b.build("kitti", tmp_path / "data", b.kitti(box=(130, 63, 93, 96)))
    fixed = dsguard.fix(upload(root), tmp_path / "out")
    assert (fixed.changes, fixed.ok) == ({"inverted-box": 1}, True)


def test_unchanged_objects_are_not_fetched_again(bucket, upload, tmp_path, monkeypatch):
    url, opened, read = upload(b.build("coco", tmp_path / "data")), [], scan._read
    assert dsguard.check(url).ok
    monkeypatch.setattr(scan, "_read", lambda storage, path: opened.append(path) or read(storage, path))
    bucket.put(f"{tmp_path.name}/data/{b.JPEG}", (tmp_path / "data" / b.JPEG).read_bytes()[:-600] + bytes(600))
    assert (dsguard.check(url).summary.by_rule, opened) == ({"corrupt-image": 1}, [b.JPEG])


@pytest.mark.parametrize("suffix", [".txt", ".png"])
def test_reads_are_under_way_together(upload, tmp_path, monkeypatch, suffix):
    url, meeting, read = upload(b.build("kitti", tmp_path / "data")), threading.Barrier(8), remote.RemoteStorage.read

    def read_with_the_others(storage, path, *span):
        is_sample = span == (0, 4096)
        if path.endswith(suffix) and not is_sample and threading.current_thread() is not threading.main_thread():
            met.append(meeting.wait(60))
        return read(storage, path, *span)

    met = []
    monkeypatch.setattr(remote.RemoteStorage, "read", read_with_the_others)
    assert dsguard.check(url, cache=False).ok
    assert len(met) == 8


def test_workers_read_the_bucket_too(upload, tmp_path, monkeypatch):
    monkeypatch.setattr("dsguard.parallel.runner._SECONDS_WORTH_A_POOL", 0)
    monkeypatch.setattr("dsguard.parallel.runner._SECONDS_TO_MEASURE", 1e-9)
    monkeypatch.setattr(scan, "_LEAST_BATCH", 1)
    root = b.build("coco", tmp_path / "data", *FAULTS["coco"])
    assert dsguard.check(upload(root), jobs=2, cache=False).to_json() == dsguard.check(root).to_json()


@pytest.mark.parametrize("inner", ["coco", "coco.zip"])
def test_a_network_that_fails_midway_is_no_finding(upload, tmp_path, monkeypatch, inner):
    root = b.build("coco", tmp_path / "data/coco")
    shutil.make_archive(root, "zip", root)
    url = f"{upload(root.parent)}/{inner}"
    files = type(DatasetPath.named(url).store.files)
    fetch = files._cat_file

    async def flaky(self, path, *span, **more):
        if opening_images:
            raise ConnectionResetError("connection reset")
        return await fetch(self, path, *span, **more)

    opening_images, read = [], scan._read
    monkeypatch.setattr(scan, "_read", lambda storage, path: opening_images.append(path) or read(storage, path))
    monkeypatch.setattr(remote, "_BLOCK_BYTES", 512)
    files.clear_instance_cache()
    monkeypatch.setattr(files, "_cat_file", flaky)
    try:
        with pytest.raises(dsguard.UsageError, match="cannot read s3://datasets: connection reset"):
            dsguard.check(url, cache=False)
    finally:
        files.clear_instance_cache()


@pytest.mark.usefixtures("bucket")
@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://datasets/nothing", "s3://datasets/nothing does not exist"),
        ("s3://no-such-bucket/data", "does not exist"),
        ("nonsense://me:secret@host/data", "cannot read nonsense://host/data: Protocol not known"),
    ],
)
def test_a_wrong_url_is_a_clear_error(url, message):
    with pytest.raises(dsguard.UsageError, match=message):
        dsguard.check(url)


@pytest.mark.usefixtures("bucket")
def test_missing_credentials_are_a_clear_error():
    environment = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    command = [sys.executable, "-m", "dsguard", "check", "s3://datasets/data"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "FSSPEC_S3_ANON" in done.stderr


def test_a_config_may_name_a_url_for_the_images(upload, tmp_path):
    labels = b.build("voc", tmp_path / "labels")
    config = b.put(tmp_path / "dsguard.toml", f"images = '{upload((labels / 'JPEGImages').rename(tmp_path / 'far'))}'")
    assert dsguard.check(labels, config=config).findings == []


def test_a_url_is_no_destination(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(dsguard.UsageError, match="not a URL"):
        dsguard.convert(b.build("coco", tmp_path / "data"), "s3://datasets/out", to="yolo")
    with pytest.raises(dsguard.UsageError, match="html must be on this machine"):
        dsguard.check("data", html="s3://datasets/page.html")
    assert os.listdir() == ["data"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec.core", None)
    with pytest.raises(dsguard.UsageError, match=r"\[s3\] extra"):
        dsguard.check("s3://datasets/data")


@pytest.mark.parametrize("form", ["file://{}", "memory://shelf/data", "memory://shelf", "zip://::{}.zip"])
def test_other_file_systems(tmp_path, form):
    fsspec = pytest.importorskip("fsspec")
    root = b.build("yolo", tmp_path / "data", *FAULTS["yolo"])
    shutil.make_archive(root, "zip", root)
    memory = fsspec.filesystem("memory")
    memory.store.clear()
    for path in root.rglob("*.*") if form.startswith("memory") else ():
        memory.pipe(f"{form}/{path.relative_to(root)}", path.read_bytes())
    assert json.loads(dsguard.check(form.format(root)).to_json()) == json.loads(dsguard.check(root).to_json())


@pytest.mark.parametrize("code", ["ExpiredToken", "RequestTimeTooSkewed", "InvalidObjectState", "NoSuchBucket"])
def test_an_outage_is_not_bad_data(code, upload, tmp_path, monkeypatch):
    url = upload(b.build("coco", tmp_path / "data"))
    cat_file = s3fs.S3FileSystem._cat_file

    async def refuse_one(files, path, *arguments, **options):
        if path.endswith(b.JPEG):
            raise translate_boto_error(ClientError({"Error": {"Code": code, "Message": code}}, "GetObject"))
        return await cat_file(files, path, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_cat_file", refuse_one)
    s3fs.S3FileSystem.clear_instance_cache()
    for command in (dsguard.check, partial(dsguard.fix, destination=tmp_path / "out", unsafe=True)):
        with pytest.raises(dsguard.UsageError, match=code):
            command(url, cache=False, jobs=1)
    s3fs.S3FileSystem.clear_instance_cache()
    assert not (tmp_path / "out").exists()
