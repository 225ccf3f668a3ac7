"""reduce_rows beside PyTorch. Each row is summed once, in random order."""

from collections.abc import Iterator

import torch
from harness import Row, device_us, floor_us
from kernel_package import family, torch_peers

# Tokens, slots, columns, block (0 for bfloat16 rows) and whether there are weights.
CASES = [
    (4096, 8, 7168, 128, False),
    (4096, 9, 7168, 128, False),
    (4096, 9, 7168, 256, True),
    (2048, 8, 7168, 0, True),
    (8192, 6, 2880, 128, True),
    (8192, 2, 7168, 128, False),
    (8192, 6, 2881, 128, False),
    (1, 8, 7168, 128, False),
    (128, 9, 7168, 128, False),
    (128, 6, 2880, 128, True),
]


def in_torch(
    q: torch.Tensor,
    picks: torch.Tensor,
    scales: torch.Tensor | None,
    weights: torch.Tensor | None,
    block: int,
) -> torch.Tensor:
    live = picks.clamp(min=0)
    factors = (picks >= 0) * (1.0 if weights is None else weights)
    terms = q[live].float() * factors[..., None]
    if scales is not None:
        terms = terms * scales[live].repeat_interleave(block, 2)[..., : q.shape[1]]
    return terms.sum(1).bfloat16()


def measure(tokens: int, slots: int, columns: int, block: int, weighted: bool) -> Row:
    reduce_rows = family("reduce").reduce_rows
    count = tokens * slots
    q, scales = torch.randn(count, columns, dtype=torch.bfloat16, device="cuda"), None
    if block:
        q, scales = family("quantize").quantize_blockwise(q, block)
    picks = torch.randperm(count, dtype=torch.int32, device="cuda").view(tokens, slots)
    weights = torch.rand(tokens, slots, device="cuda") if weighted else None
    arguments = q, picks, scales, weights
    out = reduce_rows(*arguments)
    torch.testing.assert_close(out, in_torch(*arguments, block))
    kind = f"FP8/{block}" if block else "bf16"
    return Row(
        "reduce_rows",
        f"{tokens} tokens, k {slots}, H {columns}, {kind}{', weights' * weighted}",
        device_us(lambda: reduce_rows(*arguments)),
        floor_us(sum(array.nbytes for array in (*arguments, out) if array is not None)),
        torch_peers(in_torch, *arguments, block),
    )


def rows() -> Iterator[Row]:
    return (measure(*case) for case in CASES)
