"""Compiles Triton kernels ahead of time, which needs no GPU: compile_triton.py FOLDER TARGET"""

import shutil
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def softmax(x, out, scale, columns, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    offset = tl.program_id(0) * columns + index
    row = scale * tl.load(x + offset, mask=index < columns, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + offset, weights / tl.sum(weights, 0), mask=index < columns)


@triton.jit
def matmul(a, b, out, size, TILE: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [size, size], [size, 1], [TILE, 64])
    right = tl.make_tensor_descriptor(b, [size, size], [size, 1], [64, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, size, 64):
        total += tl.dot(left.load([row, k]), right.load([k, column]))
    index = tl.arange(0, TILE)
    tl.store(out + (row + index)[:, None] * size + column + index[None, :], total)


def save(name, function, types, constant, **options):
    folder, gpu = Path(sys.argv[1]), sys.argv[2].partition(":")[0]
    if gpu.startswith("sm_"):
        target = GPUTarget("cuda", int(gpu[3:]), 32)
    else:
        target = GPUTarget("hip", gpu, 64 if gpu.startswith("gfx9") else 32)
    signature = dict(zip(function.arg_names, [*types.split(), "constexpr"], strict=True))
    source = triton.compiler.ASTSource(function, signature, {function.arg_names[-1]: constant})
    for file in map(Path, triton.compile(source, target, options).metadata_group.values()):
        if file.suffix in (".cubin", ".hsaco", ".ptx", ".json"):
            shutil.copy(file, folder / f"{name}{file.suffix}")


save("softmax", softmax, "*fp32 *fp32 fp32 i32", 1024, num_warps=8)
# On Hopper this needs scratch memory for its descriptors, and over 48 KiB of shared memory.
save("matmul_plain", matmul, "*fp16 *fp16 *fp32 i32", 128)
if sys.argv[2] == "sm_90":
    save("matmul_cluster", matmul, "*fp16 *fp16 *fp32 i32", 128, num_ctas=2)
else:
    save("matmul_cluster", matmul, "*fp16 *fp16 *fp32 i32", 128, num_warps=8)
