import json
import shutil

import pytest
from helpers import FIXTURES

from svibjax import SvibjaxError, metrics


def test_a_plot_may_be_a_pdf_which_replaces_only_an_earlier_plot(tmp_path):
    references, replies = shutil.copytree(FIXTURES / "captions-2", tmp_path / "captions"), tmp_path / "replies.json"
    replies.write_text(json.dumps(["true", "false", "true", "true"]))
    for _ in range(2):
        metrics.score(references, replies, plot=tmp_path / "plot.pdf")
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")
    (tmp_path / "thesis.pdf").write_bytes(b"%PDF-1.4 mine")
    with pytest.raises(SvibjaxError, match="left alone"):
        metrics.score(references, replies, plot=tmp_path / "thesis.pdf")
