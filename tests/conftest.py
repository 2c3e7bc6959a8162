import gc
import os
from pathlib import Path

import jax
import pytest

# Two devices, so that the default mesh shards. Tests of other counts start a process of their own.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
# Commands that tests start leave the user's cache alone, and nothing looks for a model or data hub.
os.environ |= {"SVIBJAX_CACHE": "off", "HF_HUB_OFFLINE": "1"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share a compiled program in one worker: by their group, or else by their file."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(autouse=True)
def _room_for_programs():
    """Each compiled loop takes memory maps, of which Linux allows a process 65,530. Past that, XLA crashes."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(scope="session")
def svib_data():
    folder = Path(os.environ.get("SVIB_DATA", Path(__file__).parents[2] / "shared/data/svib")).resolve()
    if not (folder / "CLEVR").is_dir():
        pytest.skip("SVIB's published episodes are absent; name their folder in SVIB_DATA")
    return folder


@pytest.fixture(scope="session")
def vsr_data():
    folder = Path(os.environ.get("VSR_DATA", Path(__file__).parents[2] / "shared/data/vsr")).resolve()
    if not (folder / "random/test.jsonl").is_file():
        pytest.skip("VSR's published rows are absent; name their folder in VSR_DATA")
    return folder
