"""CI has no GPU, so this keeps the sanitizer's workload from going stale."""

from tests.support import ROOT, run_python


def test_the_workload_runs_on_the_cpu():
    run = run_python(".ci/sanitize.py", "--dry-run", PYTHONPATH=str(ROOT))
    assert run.returncode == 0, run.stderr
    assert "multigrid ran" in run.stdout
