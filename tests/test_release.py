"""The promises to users of a released version."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

RELEASES = Path(os.environ.get("SVIBJAX_RELEASES", Path(__file__).parents[2] / "shared/released"))


@pytest.mark.parametrize("part", ["surface", "examples", "stored"])
def test_released_programs_and_files_still_work(part):
    checks = sorted(RELEASES.glob("*/check.py"))
    if not checks:
        pytest.skip("The checks of released versions are absent; name their folder in SVIBJAX_RELEASES")
    for check in checks:
        result = subprocess.run([sys.executable, check, part], capture_output=True, text=True, check=False)
        assert result.returncode == 0, (result.stdout + result.stderr)[-3000:]
