"""The promises to users of a released version."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import SHARED

RELEASES = Path(os.environ.get("SVIBJAX_RELEASES", SHARED / "released"))


@pytest.mark.parametrize(
    "part",
    [
        "surface",
        *(
            pytest.param(part, marks=[pytest.mark.slow, pytest.mark.xdist_group(part)])
            for part in ("examples", "stored")
        ),
    ],
)
def test_released_programs_and_files_still_work(part):
    checks = sorted(RELEASES.glob("*/check.py"))
    if not checks:
        pytest.skip("The checks of released versions are absent; name their folder in SVIBJAX_RELEASES")
    for check in checks:
        result = subprocess.run([sys.executable, check, part], capture_output=True, text=True, check=False)
        assert result.returncode == 0, (result.stdout + result.stderr)[-3000:]
