"""`polykern doctor`: this machine, and whether the installed packages have code for it."""

import argparse
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polykern
from polykern.cli.toolchain import survey
from polykern.errors import Error
from polykern.reports import doctor
from polykern.reports.contents import natural
from polykern.reports.coverage import parse_devices, vendor
from polykern.reports.terminal import complain, say, table

# They change which devices a process sees, or which code it can use on them.
_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_FORCE_PTX_JIT",
    "CUDA_DISABLE_PTX_JIT",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
    "HSA_XNACK",
)
_ANSWERS = {
    "runs": "yes",
    "ptx": "yes",
    "partial": "partly",
    "driver": "no",
    "missing": "no",
    "unknown": "unknown",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("packages", nargs="*", metavar="PACKAGE", help="default: all that hold GPU code")
    add(
        "--device",
        action="append",
        default=[],
        metavar="LIST",
        help="answer for these, such as sm_120 or gfx1201, in place of the GPUs present",
    )
    add(
        "--site",
        action="append",
        default=[],
        metavar="FOLDER",
        help="another environment's site-packages",
    )
    add("--json", action="store_true", help="print JSON instead of text")


def run(args: argparse.Namespace) -> int:
    for folder in args.site:
        if not Path(folder).is_dir():
            raise Error(f"no such folder: {folder}")
    present = polykern.devices()
    drivers: dict[str, int | None]
    if args.device:
        drivers = dict.fromkeys(d for d in parse_devices(args.device) if vendor(d) != "cpu")
    else:
        drivers = {d.target: d.driver if d.platform == "cuda" else None for d in present}
    examined = (
        doctor.examine(distribution, drivers, always=bool(args.packages))
        for distribution in doctor.installed(args.packages, args.site)
    )
    packages = [package for package in examined if package]
    toolchains, toolchain_lines = survey()
    report = {
        "drivers": [_fields(d, "platform", "version", "problem") for d in polykern.drivers()],
        "devices": [_fields(d, "platform", "index", "name", "target") for d in present],
        "environment": {name: os.environ[name] for name in _VARIABLES if name in os.environ},
        "toolchains": toolchains,
        "packages": [asdict(package) for package in packages],
    }
    if args.json:
        print(json.dumps(report, indent=2, default=str))
    else:
        _show_machine(report, toolchain_lines)
        _show_packages(packages)
    errors = [error for package in packages for error in package.errors]
    complain(errors)
    answers = [_ANSWERS[verdict.status] for package in packages for verdict in package.verdicts]
    return 1 if errors or "no" in answers else 0


def _fields(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _show_machine(report: dict[str, Any], toolchain_lines: list[str]) -> None:
    say("Drivers")
    rows: list[tuple[str, ...]] = [
        (driver["platform"], "; ".join(filter(None, (driver["version"], driver["problem"]))))
        for driver in report["drivers"]
    ]
    table(rows)
    say("Devices")
    rows = [(f"{d['platform']}:{d['index']}", d["target"], d["name"]) for d in report["devices"]]
    table(rows)
    if not rows:
        say("  none; to ask about one, add `--device sm_120` or the like")
    table([[f"{name}={value}"] for name, value in report["environment"].items()])
    say("Toolchains (only building needs them)")
    table([[line] for line in "\n".join(toolchain_lines).splitlines()])


def _show_packages(packages: list[doctor.Package]) -> None:
    say("Packages")
    if not packages:
        say("  none holds GPU code")
    for package in packages:
        targets = " ".join(sorted(package.targets, key=natural))
        absent = "could not be read" if package.errors else "no GPU code"
        say(f"  {package.name} {package.version}: {targets or absent}")
        for verdict in package.verdicts:
            used = f", with {' '.join(verdict.targets)}"
            detail = used if verdict.status == "runs" else f"; {verdict.message}"
            say(f"    {verdict.device}: {_ANSWERS[verdict.status]}{detail}")
            if verdict.advice:
                say(f"      What to do: {verdict.advice}.")
