"""The tutorial prints what its page shows, and its last part gives the same answer on a GPU."""

import os
import re
import subprocess
import sys

import pytest

from tests.doc_support import BLOCKS
from tests.support import ROOT, assert_close

*ON_ANY_DEVICE, ON_A_GPU = BLOCKS["python"]["tutorial.md"]
COUNT = r"(\d+) iterations"


def test_the_page_shows_what_is_printed():
    """The page shows a run on the CPU. Counts of iterations vary a little with the processor."""
    run = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", "".join(ON_ANY_DEVICE)],
        capture_output=True,
        encoding="utf-8",
        cwd=ROOT,
        env={**os.environ, "PYTHONUTF8": "1", "CUDA_VISIBLE_DEVICES": ""},
    )
    assert run.returncode == 0, run.stderr
    shown = "".join(BLOCKS["text"]["tutorial.md"])
    assert re.sub(COUNT, "", run.stdout) == re.sub(COUNT, "", shown)
    counts, promised = (list(map(int, re.findall(COUNT, text))) for text in (run.stdout, shown))
    assert counts == pytest.approx(promised, rel=0.15)


@pytest.mark.gpu
def test_the_last_part():
    names = {}
    exec("".join(ON_ANY_DEVICE), names)
    assert names["result"].device.startswith("cuda")  # chosen with no change to the code
    exec(ON_A_GPU, names)
    assert type(names["result"].x).__module__.startswith("cupy")

    A = names["K"] + names["M"] / names["dt"] ** 2
    solver = names["kg"].Auto(A, coordinates=names["coordinates"], warm_start=10, device="cpu")
    expected, _ = names["roll"](solver)
    assert_close(names["displacement"], expected, 1e-4)
