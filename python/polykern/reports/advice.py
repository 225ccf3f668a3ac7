"""What to do about a package that does not suit a device."""

import re
from dataclasses import dataclass

import polykern
from polykern.reports.coverage import Fit, processor, vendor


@dataclass(frozen=True, kw_only=True)
class Hints:
    name: str
    targets: list[str]
    is_ours: bool
    uses_torch: bool
    commands: dict[str, str]
    """By target, the command that installs a part of a polykern package."""


def remedy(fit: Fit, hints: Hints) -> str | None:
    if fit.status == "runs":
        return None
    device, platform = fit.device, "CUDA" if vendor(fit.device) == "NVIDIA" else "ROCm"
    if part := polykern.select(device, list(hints.commands)):
        return f"run `{hints.commands[part]}`"
    if fit.status == "driver":
        return f"update the driver, or install a build of {hints.name} for an older CUDA"
    rebuild = f"build it from source with {_setting(device, hints)}"
    is_closed = hints.name.lower().startswith("nvidia")
    if fit.status == "ptx":
        return None if is_closed else f"to avoid a slow first start, {rebuild}"
    if fit.status == "partial":
        return None if is_closed else f"only if a call finds no kernel image, {rebuild}"
    if not hints.is_ours and all(vendor(target) != vendor(device) for target in hints.targets):
        return f"install its {platform} build or counterpart"
    install = f"install a build of {hints.name} that lists {processor(device)}"
    return _switch(device, hints.targets) + (install if is_closed else f"{install}, or {rebuild}")


def _setting(device: str, hints: Hints) -> str:
    name = processor(device)
    if hints.is_ours:
        return f"POLYKERN_TARGETS={name}"
    if vendor(name) == "AMD":
        return f"PYTORCH_ROCM_ARCH={name}" if hints.uses_torch else f"-DGPU_TARGETS={name}"
    number = name.removeprefix("sm_")
    if hints.uses_torch:
        return f"TORCH_CUDA_ARCH_LIST={number[:-1]}.{number[-1]}"
    return f"CUDAARCHS={number}"


def _switch(device: str, targets: list[str]) -> str:
    """An environment variable that makes ROCm report a device that some of the code fits."""
    for now, other, value in (("xnack+", "xnack-", 0), ("xnack-", "xnack+", 1)):
        if now in device and polykern.select(device.replace(now, other), targets):
            return f"set HSA_XNACK={value}, or "
    # The chips of one such generation differ little, and the first is the one that gets builds.
    found = re.fullmatch(r"gfx(10)(3)\d|gfx(11)(0)\d", device)
    if found and device[:-1] + "0" in targets:
        major, minor = filter(None, found.groups())
        return f"try HSA_OVERRIDE_GFX_VERSION={major}.{minor}.0, which AMD does not support, or "
    return ""
