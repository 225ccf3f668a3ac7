"""Checks and times polykern beside its peers on this machine's GPU.

Each bench_NAME.py beside this file has a `rows()` that yields its results.
"""

import argparse
import dataclasses
import importlib
import json
import sys
import traceback
from pathlib import Path

import torch
from harness import Row


def show(row: Row) -> None:
    floor = f"floor {row.floor_us:.2f} ({row.floor_us / row.ours_us:.0%})" if row.floor_us else ""
    peers = ", ".join(f"{name} {us:.2f}" for name, us in row.peers_us.items())
    print(f"{row.bench:17}{row.case:44}{row.ours_us:10.2f} µs  {floor:24}{peers}", flush=True)


def main() -> int:
    known = sorted(file.stem[6:] for file in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; all by default")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows there")
    args = parser.parse_args()
    if unknown := sorted(set(args.names) - set(known)):
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    if not torch.cuda.is_available():
        sys.exit("the benchmarks need a GPU, and a PyTorch that sees it")

    device = torch.cuda.get_device_name()
    print(device)
    rows: list[Row] = []
    status = 0
    for name in args.names or known:
        try:
            for row in importlib.import_module(f"bench_{name}").rows():
                show(row)
                rows.append(row)
        except Exception:  # One failure should not cost the others' results.
            traceback.print_exc()
            status = 1
        if args.json:
            report = {"device": device, "rows": [dataclasses.asdict(row) for row in rows]}
            args.json.write_text(json.dumps(report, indent=1) + "\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
