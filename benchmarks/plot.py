"""Draws the plots of docs/benchmarks.md from run.py's results: plot.py FILE FOLDER"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

Rows = list[dict[str, Any]]
KINDS = {"bf16": "BF16", "rows": "FP8, scales by row", "blocks": "FP8, scales by block"}


def calls(rows: Rows) -> None:
    row = next(row for row in rows if row["case"] == "three tensors, PyTorch")
    times = {"polykern": row["ours_us"], **row["peers_us"]}
    above = [us - row["floor_us"] for us in times.values()]
    plt.figure(figsize=(7, 2.2))
    bars = plt.barh(list(times), above, color=["C0"] + ["0.7"] * len(row["peers_us"]))
    plt.bar_label(bars, fmt="%.2f", padding=3)
    plt.gca().invert_yaxis()
    plt.margins(x=0.1)
    plt.xlabel("µs of host time above a bare cuLaunchKernel")


def gemm(rows: Rows) -> None:
    plt.figure(figsize=(7, 3.4))
    for kind, label in KINDS.items():
        cases = [row for row in rows if f", {kind}, wgmma" in row["case"]]
        best = [
            min(us for name, us in row["peers_us"].items() if name != "fixed large tile")
            for row in cases
        ]
        ours = [row["ours_us"] for row in cases]
        plt.scatter(ours, [peer / us for peer, us in zip(best, ours, strict=True)], 16, label=label)
    plt.axhline(1, color="0.5", linewidth=1)
    plt.loglog()
    plt.yticks(ticks := [0.8, 1, 1.5, 2, 4, 6], [f"{tick}" for tick in ticks])
    plt.minorticks_off()
    plt.xlabel("µs of polykern-kernels")
    plt.ylabel("Speed-up over the best peer")
    plt.legend()


def main() -> None:
    results, folder = map(Path, sys.argv[1:])
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "polykern"})
    for draw in (calls, gemm):
        draw(json.loads(results.read_bytes())["rows"])
        plt.savefig(folder / f"{draw.__name__}.svg", bbox_inches="tight", metadata={"Date": None})


if __name__ == "__main__":
    main()
