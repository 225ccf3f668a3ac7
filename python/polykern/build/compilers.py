"""The compilers of one library, and what each needs to compile a slice."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from polykern.build._util import run
from polykern.errors import BuildError
from polykern.targets import Target
from polykern.toolchain import Cuda, Hip, Host, find_cuda, find_hip, find_host

# Projects that set no build type would otherwise ship unoptimised kernels.
OPTIMISE = "$<$<CONFIG:>:-O3>"


@dataclass(frozen=True)
class Compilers:
    """Each is looked for only if a target needs it. An empty path leaves the choice to polykern."""

    targets: list[str]
    cxx: str
    nvcc: str
    clang: str

    @cached_property
    def host(self) -> Host:
        return find_host(cxx=self.cxx)

    @cached_property
    def cuda(self) -> Cuda:
        return find_cuda(self.targets, host=self.host, nvcc=self.nvcc)

    @cached_property
    def hip(self) -> Hip:
        return find_hip(self.targets, host=self.host, clang=self.clang)

    @cached_property
    def binutils(self) -> dict[str, str]:
        names = {"as": "as", "ld": "ld.bfd", "objcopy": "objcopy", "readelf": "readelf"}
        return {key: str(self.host.tool(name)) for key, name in names.items()}

    def program(self, platform: str) -> Path:
        if platform == "cpu":
            return self.host.cxx
        return self.cuda.nvcc if platform == "cuda" else self.hip.clang

    def toolkit_headers(self, platform: str) -> Path:
        return self.cuda.include_dir if platform == "cuda" else self.hip.include_dir

    def include_dirs(self, platform: str) -> list[Path]:
        """The vendor's headers, which the host compiler does not find by itself."""
        if platform == "cpu":
            return []
        folder = self.toolkit_headers(platform)
        return [path for path in (folder, folder / "cccl") if path.is_dir() and path != _SYSTEM]

    def description(self, platform: str) -> str:
        host = f"{self.host.name} {self.host.version}"
        if platform == "cuda":
            return f"nvcc {self.cuda.version}, {host}"
        if platform == "hip":
            return f"clang {self.hip.version}, HIP {self.hip.hip_version}, {host}"
        return host

    def major(self, platform: str) -> int:
        if platform == "cpu":
            return 0
        return int(self.cuda.version.split(".")[0]) if platform == "cuda" else self.hip.hip_major

    def oldest_driver(self, target: Target) -> int:
        if target.platform != "cuda":
            return self.major(target.platform)
        major, minor, _ = map(int, self.cuda.version.split("."))
        return 1000 * major + (10 * minor if target.is_ptx else 0)

    def kernel_options(self, target: Target, switches: set[str]) -> list[str]:
        """Options for one target's .cu and .hip sources."""
        if target.platform == "cuda":
            always = [_gencode(target), "--expt-relaxed-constexpr"]
        elif target.platform == "hip":
            always = [*self.hip.flags, *self.hip.target_flags(target)]
        else:
            # GPU code puns types freely, and `extern __shared__` has no initialiser to call.
            always = ["-fno-strict-aliasing", "-Wno-unknown-pragmas"]
            always += ["-fno-extern-tls-init"] if self.host.name == "g++" else []
        return always + _switched(_SWITCHES[target.platform], switches)

    def source_options(self, platform: str) -> list[str]:
        """What each kernel source has of its own: an @id@, a @standard@ and a @folder@ to hide."""
        options = [hide_folder(platform, "@folder@")]
        if platform != "cpu":
            options.append("-std=c++@standard@")
        if platform == "hip":
            options.append("-cuid=@id@")
        elif platform == "cuda":
            options += [f"-X{tool}=--orig_src_path_name=@id@" for tool in ("cudafe", "cicc")]
            if "--frandom-seed" in run(self.cuda.nvcc, "--help"):
                options.append("--frandom-seed=0x@id@")
        return options

    def device_link_path(self, platform: str) -> list[str]:
        """Where nvcc's own tools may be. It can be a script in another folder."""
        if platform != "cuda":
            return []
        folders = (parent / "bin" for parent in self.cuda.include_dir.parents)
        return [str(folder) for folder in (self.cuda.nvcc.resolve().parent, *folders)]

    def device_link(self, target: Target, switches: set[str]) -> list[str]:
        """The command that links a slice's relocatable device code, if it has any."""
        if "RELOCATABLE" not in switches or target.platform == "cpu":
            return []
        if target.is_ptx:
            raise BuildError(f"RELOCATABLE needs machine code, and {target.name} is PTX")
        if target.platform == "cuda":
            # nvlink records its -L options in the device code, and nvcc's profile would add some.
            plain = ["--dont-use-profile", "--libdevice-directory=.", "--cudadevrt=none"]
            host = [f"-ccbin={self.host.cxx}", "-Xcompiler=-fPIC", f"-I{self.cuda.include_dir}"]
            return [os.fspath(self.cuda.nvcc), "-dlink", _gencode(target), *plain, *host]
        flags = [*self.hip.flags, *self.hip.target_flags(target), "-Qunused-arguments"]
        link = ["-fgpu-rdc", "--hip-link", "-no-hip-rt", "-O3", "-r"]
        return [os.fspath(self.hip.clang), *flags, *link, f"--ld-path={self.binutils['ld']}"]


_SYSTEM = Path("/usr/include")
_LINES = "$<$<NOT:$<CONFIG:Debug,RelWithDebInfo>>:-g1>"  # It would undo their -g.
_SWITCHES = {
    "cuda": {"RELOCATABLE": "-rdc=true", "LINE_INFO": "-lineinfo", "DEVICE_DEBUG": "-g -G"},
    "hip": {"RELOCATABLE": "-fgpu-rdc", "LINE_INFO": _LINES, "DEVICE_DEBUG": "-g"},
    "cpu": {},
}


def host_options(switches: set[str]) -> list[str]:
    """Options for the host compiler, which also builds the cpu's kernels."""
    return _switched({"LINE_INFO": _LINES, "DEVICE_DEBUG": "-g"}, switches)


def _switched(options: dict[str, str], switches: set[str]) -> list[str]:
    if "DEVICE_DEBUG" in switches:
        switches = switches - {"LINE_INFO"}
    return [word for switch in options if switch in switches for word in options[switch].split()]


def hide_folder(platform: str, folder: str) -> str:
    """The option that makes __FILE__ relative to a folder. Debug information keeps whole paths."""
    quote = '"' if platform == "cuda" else ""  # nvcc hands the option to a shell as it is.
    return f"-fmacro-prefix-map={quote}{folder}/={quote}"


def _gencode(target: Target) -> str:
    return f"-gencode=arch=compute_{target.processor[3:]},code={target.name}"
