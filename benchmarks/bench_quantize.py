"""quantize_blockwise beside PyTorch."""

from collections.abc import Iterator

import torch
from harness import Row, device_us, floor_us
from kernel_package import family, torch_peers

# Rows, columns, block and dtype.
CASES = [
    (8192, 7168, 128, torch.bfloat16),
    (32768, 7168, 128, torch.bfloat16),
    (32768, 7168, 256, torch.bfloat16),
    (10000, 4096, 128, torch.float32),
    (20000, 2880, 128, torch.bfloat16),
    (20000, 2881, 128, torch.bfloat16),
    (1, 7168, 128, torch.bfloat16),
    (128, 7168, 128, torch.bfloat16),
]


def in_torch(x: torch.Tensor, block: int, fp8: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    top, columns = torch.finfo(fp8).max, x.shape[1]
    padded = torch.nn.functional.pad(x, (0, -columns % block)) if columns % block else x
    blocks = padded.float().view(len(x), -1, block)
    largest = blocks.abs().amax(2, keepdim=True)
    largest = torch.where(largest > 0, largest, top)
    q = (blocks * (torch.full_like(largest, top) / largest)).clamp(-top, top).to(fp8)
    return q.flatten(1)[:, :columns].contiguous(), largest[..., 0] * (1 / top)


def measure(count: int, columns: int, block: int, dtype: torch.dtype) -> Row:
    quantize = family("quantize").quantize_blockwise
    x = torch.randn(count, columns, dtype=dtype, device="cuda")
    q, scales = quantize(x, block)
    torch.testing.assert_close((q, scales), in_torch(x, block, q.dtype), rtol=0, atol=0)
    return Row(
        "quantize",
        f"{count} x {columns} {str(dtype).removeprefix('torch.')}, block {block}",
        device_us(lambda: quantize(x, block)),
        floor_us(x.nbytes + q.nbytes + scales.nbytes),
        torch_peers(in_torch, x, block, q.dtype),
    )


def rows() -> Iterator[Row]:
    return (measure(*case) for case in CASES)
