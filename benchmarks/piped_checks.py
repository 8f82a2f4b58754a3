"""Measure what recording a filter's input costs, in time and in memory.

    python -m benchmarks.piped_checks [--rounds N]

A suite is piped into `tail`, through a guard with and without the recording and the rules that read
it, and in plain bash. Then a program writes 1 GB into `tail`.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from operator import truediv
from pathlib import Path
from statistics import median

from mcp_shell.guard.core import Guard

SUITE = """import unittest
class Suite(unittest.TestCase): pass
for index in range(2000):
    setattr(Suite, f"test_{index}", lambda self: self.assertTrue(sum(range(40_000))))
"""
FLOOD = """import sys
for index in range(1024):
    sys.stdout.write(("x" * 127 + "\\n") * 8192)
    if index == 500:
        print("ValueError: in the middle")
sys.exit(1)
"""
PIPED_SUITE = "python3 -m unittest -v 2>&1 | tail -3"
# A filter that is not a simple command is not recorded.
UNRECORDED_SUITE = "python3 -m unittest -v 2>&1 | { tail -3; }"


def measure_seconds(run: Callable[[], object]) -> float:
    start_s = time.perf_counter()
    run()
    return time.perf_counter() - start_s


def get_peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as root:
        Path(root, "test_suite.py").write_text(SUITE)
        Path(root, "flood.py").write_text(FLOOD)
        with Guard([root]) as guard:
            environment = {"PATH": guard.sandbox.environment["PATH"]}
            variants: dict[str, Callable[[], object]] = {
                "recorded": lambda: guard.call(PIPED_SUITE),
                "not recorded": lambda: guard.call(UNRECORDED_SUITE),
                "plain bash": lambda: subprocess.run(
                    ["bash", "-c", PIPED_SUITE], cwd=root, env=environment, capture_output=True
                ),
            }
            durations: dict[str, list[float]] = {name: [] for name in variants}
            for index in range(rounds + 1):
                for name in list(variants)[:: 1 if index % 2 else -1]:
                    durations[name].append(measure_seconds(variants[name]))
            for name, values in durations.items():
                # The ratios within each round cancel the drift of the host's speed.
                ratios = map(truediv, durations["recorded"][1:], values[1:], strict=True)
                overhead = median(ratios) - 1
                print(f"{name:13}{median(values[1:]):7.3f} s  recorded is {overhead:+.1%}")
            before_mb, start_s = get_peak_megabytes(), time.perf_counter()
            call = guard.call("python3 flood.py | tail -1", timeout_s=120)
            print(
                f"1 GB into tail: {time.perf_counter() - start_s:.1f} s, peak memory from "
                f"{before_mb:.0f} to {get_peak_megabytes():.0f} MB"
            )
            print(*(finding.message for finding in call.findings), sep="\n")


if __name__ == "__main__":
    main()
