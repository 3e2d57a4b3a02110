"""Faulty data goes through the trainers' own code, and dsguard must have predicted what happens."""

import pytest

from tests import builders as b


@pytest.fixture(scope="session")
def ultralytics_environment(tmp_path_factory):
    """Keeps Ultralytics off the network: it fetches a font even when offline, unless it finds one."""
    folder = tmp_path_factory.mktemp("yolo-config")
    b.put(folder / "Ultralytics/Arial.ttf", b"")
    variables = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(autouse=True)
def _no_model_hub(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
