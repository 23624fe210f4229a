"""Run every CUDA kernel under compute-sanitizer's memcheck and racecheck. It needs a GPU.

It fails if a tool reports anything, if a tool misses the fault that is planted for it, or if
`kernel_workload.py` leaves a kernel out.
"""

import argparse
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from kernel_workload import PARTS

import krylovgpu as kg

PLANTED = "planted_faults"
# What each tool prints if it has found nothing, and if it has found the planted fault.
TOOLS = {
    "memcheck": ("ERROR SUMMARY: 0 errors", "Invalid __global__ write"),
    "racecheck": ("RACECHECK SUMMARY: 0 hazards", "Race reported"),
}
PROCESS = str(Path(__file__).with_name("sanitized_process.py"))
PACKAGE = Path(kg.__file__).parent
# How often each "file.kernel" is defined: twice if a block of vectors has a form of its own.
KERNELS = Counter(
    f"{file.stem}.{name}"
    for file in sorted(PACKAGE.glob("backends/cuda/kernels/*.cu"))
    for name in re.findall(r"^\s*\w*KERNEL\(\s*(\w+)", file.read_text("utf-8"), re.MULTILINE)
)
NAMES = sorted({kernel.partition(".")[2] for kernel in KERNELS})
FIRST_PORT, PORTS_A_RUN = 49152, 10  # the sanitizer's defaults, which serve ten runs at once
LINES_SHOWN = 24


class Run(NamedTuple):
    tool: str
    part: str
    seconds: float
    exit_code: int | None  # none if it ran out of time
    output: str

    def passed(self) -> bool:
        clean, caught = TOOLS[self.tool]
        if self.part == PLANTED:
            return caught in self.output
        return self.exit_code == 0 and clean in self.output

    def launches(self) -> set[tuple[str, str]]:
        return set(re.findall(r"^launched (\S+) (\w+)$", self.output, re.MULTILINE))

    def summary(self) -> str:
        verdict = "ok" if self.passed() else "TIMED OUT" if self.exit_code is None else "FAILED"
        heading = f"{self.tool:<10} {self.part:<19} {self.seconds:3.0f} s  {verdict}"
        lines = [line for line in self.output.splitlines() if not line.startswith("launched ")]
        if len(lines) > LINES_SHOWN:
            lines[LINES_SHOWN // 2 : -LINES_SHOWN // 2] = ["..."]
        return heading if self.passed() else "\n    ".join([heading, *lines])


def execute(command: list[str], timeout: float) -> tuple[int | None, str]:
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0
        )
        try:
            exit_code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # the sanitizer and what it has started
            exit_code = None
        output.seek(0)
        return exit_code, output.read()


def sanitize(tool: str, part: str, number: int, options: argparse.Namespace) -> Run:
    command = [options.sanitizer, f"--tool={tool}", f"--port={FIRST_PORT + PORTS_A_RUN * number}"]
    command += ["--error-exitcode=1", "--launch-timeout=0", "--show-backtrace=device"]
    if tool == "memcheck":
        # Libraries probe the driver with calls that fail; one of ours that fails is an exception.
        command += ["--report-api-errors=no", "--padding=256"]
    if tool == "racecheck" or options.only_ours:  # racecheck flags CuPy's and cuSPARSE's kernels
        command += [f"--kernel-name=kne={name}" for name in NAMES]
    command += [sys.executable, PROCESS, part, NAMES[-1]]
    began = time.perf_counter()
    exit_code, output = execute(command, options.timeout)
    run = Run(tool, part, time.perf_counter() - began, exit_code, output)
    print(f"{run.summary()}\n", end="", flush=True)  # in one piece, as threads share the output
    return run


def never_launched(runs: list[Run]) -> list[str]:
    forms = Counter(kernel for kernel, _ in set().union(*(run.launches() for run in runs)))
    return [kernel for kernel, count in KERNELS.items() if forms[kernel] < min(count, 2)]


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*PARTS, PLANTED]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--only-ours", action="store_true", help="memcheck skips library kernels")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each run")
    parser.add_argument("--log", type=Path, help="a file for all that the runs print")
    parser.add_argument("--sanitizer", default="compute-sanitizer")
    parser.add_argument("--dry-run", action="store_true", help="only run the workload, on the CPU")
    return parser


def main() -> None:
    options = argument_parser().parse_args()
    if options.dry_run:
        warnings.simplefilter("ignore", kg.ConvergenceWarning)
        for part in filter(PARTS.get, options.parts):
            PARTS[part]("cpu")
            print(part, "ran", flush=True)
        return
    if not shutil.which(options.sanitizer):
        sys.exit(f"there is no {options.sanitizer}; it comes with the CUDA toolkit")
    jobs = list(itertools.product(options.parts, options.tools))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        started = [
            pool.submit(sanitize, tool, part, number, options)
            for number, (part, tool) in enumerate(jobs)
        ]
    runs = [each.result() for each in started]
    if options.log:
        text = "".join(f"## {run.tool} {run.part}\n{run.output}\n" for run in runs)
        options.log.write_text(text, "utf-8")
    failed = not all(run.passed() for run in runs)
    for tool in options.tools:
        missing = never_launched([run for run in runs if run.tool == tool])
        print(f"{tool}: {len(KERNELS) - len(missing)} of {len(KERNELS)} kernels were launched")
        if missing and set(PARTS) <= set(options.parts):
            print("    never launched:", *missing)
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
