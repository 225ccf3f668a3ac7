"""Times `polykern inspect` beside `cuobjdump -lelf -lptx`, each as a whole process.

python benchmarks/inspect_speed.py libtorch_cuda.so libnccl.so.2 torch.whl
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from polykern.toolchain import find_cuda


def measure(command: list[str]) -> tuple[str, tuple[float, float, float]]:
    """A command's output, and its wall seconds, CPU seconds and peak megabytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    wall = time.perf_counter() - start
    return output, (wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def our_entries(output: str) -> Counter[str]:
    entries: Counter[str] = Counter()
    for file in json.loads(output)["files"]:
        for row in file["code"]:
            entries[row["target"].removesuffix("f")] += row["objects"]  # cuobjdump drops the f.
    return entries


def their_entries(output: str) -> Counter[str]:
    found = re.findall(r"(ELF|PTX) file.*\.sm_(\d+a?)f?\.", output)
    return Counter(f"{'sm' if kind == 'ELF' else 'compute'}_{number}" for kind, number in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="CUDA libraries, or wheels")
    parser.add_argument("--cuobjdump", help="default: the one beside nvcc")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    cuobjdump = args.cuobjdump or str(find_cuda().nvcc.with_name("cuobjdump"))
    print(
        f"{'file':<26}{'MB':>5}  {'tool':<10}{'entries':>8}{'wall s':>8}{'CPU s':>7}{'RSS MB':>8}"
    )
    for file in args.files:
        tools = {"polykern": [sys.executable, "-m", "polykern", "inspect", "--json", str(file)]}
        if file.suffix != ".whl":  # cuobjdump reads no archives.
            tools["cuobjdump"] = [cuobjdump, "-lelf", "-lptx", str(file)]
        # The first run warms the page cache, and gives the results to check.
        outputs = [measure(command)[0] for command in tools.values()]
        entries = [our_entries(outputs[0]), *map(their_entries, outputs[1:])]
        if missed := entries[-1] - entries[0]:
            sys.exit(f"{file}: polykern missed {dict(missed)}")
        rounds = [[measure(command)[1] for command in tools.values()] for _ in range(args.repeats)]
        for tool, found, samples in zip(tools, entries, zip(*rounds, strict=True), strict=True):
            wall, cpu, memory = map(statistics.median, zip(*samples, strict=True))
            name, size = file.name[:25], file.stat().st_size / 1e6
            figures = f"{found.total():>8}{wall:>8.2f}{cpu:>7.2f}{memory:>8.0f}"
            print(f"{name:<26}{size:>5.0f}  {tool:<10}{figures}", flush=True)


if __name__ == "__main__":
    main()
