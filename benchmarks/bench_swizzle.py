"""swizzle_scales and its inverse beside PyTorch and a plain copy. Groups have random sizes."""

from collections.abc import Iterator

import torch
from harness import Row, device_us, floor_us
from kernel_package import family, torch_peers

# Rows, columns and groups.
CASES = [
    (131072, 448, 8),
    (1048576, 448, 8),
    (262144, 448, 256),
    (655360, 180, 256),
    (1310720, 90, 256),
    (1, 448, 1),
    (128, 448, 8),
    (1024, 90, 256),
]


def in_torch(scales: torch.Tensor, offsets: torch.Tensor, shape: tuple[int, int]) -> torch.Tensor:
    """Scatters the rows to their padded places and permutes, with the offsets on the device."""
    tiles = (offsets.diff() + 127) // 128
    shifts = 128 * (tiles.cumsum(0) - tiles) - offsets[:-1]
    row = torch.arange(len(scales), dtype=offsets.dtype, device=scales.device)
    places = row + shifts[torch.searchsorted(offsets, row, right=True) - 1]
    padded = scales.new_zeros(shape)
    padded[places] = torch.nn.functional.pad(scales, (0, shape[1] - scales.shape[1]))
    return padded.view(-1, 4, 32, shape[1] // 4, 4).transpose(1, 3).reshape(shape)


def measure(count: int, columns: int, groups: int) -> Iterator[Row]:
    kernels = family("swizzle")
    scales = torch.randint(256, (count, columns), dtype=torch.uint8, device="cuda")
    cuts = torch.randint(count, (groups - 1,), generator=torch.Generator().manual_seed(0))
    offsets = torch.tensor([0, *sorted(cuts.tolist()), count], dtype=torch.int32, device="cuda")
    tiled, starts = kernels.swizzle_scales(scales, offsets)
    shape = tuple(tiled.shape)
    assert tiled.equal(in_torch(scales, offsets, shape))
    assert kernels.unswizzle_scales(tiled, offsets, scales.shape).equal(scales)

    case = f"{count} x {columns}, {groups} groups"
    copy = {"copy": device_us(scales.clone)}
    yield Row(
        "swizzle",
        case,
        device_us(lambda: kernels.swizzle_scales(scales, offsets)),
        floor_us(scales.nbytes + tiled.nbytes),
        copy | torch_peers(in_torch, scales, offsets, shape),
    )
    yield Row(
        "swizzle",
        f"{case}, inverse",
        device_us(lambda: kernels.unswizzle_scales(tiled, offsets, scales.shape)),
        floor_us(scales.nbytes + int(starts[-1]) * shape[1]),
        copy,
    )


def rows() -> Iterator[Row]:
    for case in CASES:
        yield from measure(*case)
