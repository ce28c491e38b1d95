import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
_cache = tempfile.TemporaryDirectory()
os.environ["LANEWISE_CACHE_DIR"] = _cache.name

from support.devices import DEVICES  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("LANEWISE_TEST_EXAMPLES", "12")),
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=DEVICES, ids=str)
def device(request, monkeypatch):
    """Each backend under test, in each of its configurations."""
    request.param.install(monkeypatch)
    return request.param


@pytest.fixture
def models():
    """A folder of trained models with a `manifest.json`, and an `images` folder beside it."""
    folder = os.environ.get("LANEWISE_TEST_MODELS")
    if not folder:
        pytest.skip("LANEWISE_TEST_MODELS does not name a folder of trained models")
    return Path(folder)
