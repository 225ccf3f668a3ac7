"""Communicators that start from a torch.distributed group, and the layer example."""

import pytest

import comm_workers
from ranks import device_of, in_processes

FAMILIES = ["comm", "gemm", "quantize", "reduce"]


def need_gloo(machine, nodes):
    if nodes > 1 and device_of(machine) != "cpu":
        pytest.skip("gloo cannot exchange the rows of GPUs")


@pytest.mark.parametrize(("size", "nodes"), [(2, 1), (2, 2), (4, 2)])
def test_collectives_give_the_same_bits_within_and_between_nodes(machine, tmp_path, size, nodes):
    need_gloo(machine, nodes)
    errors = in_processes(machine, size, comm_workers.collectives_over_gloo, tmp_path, nodes)
    assert all("disagrees" in error and "6" in error for error in errors)


def test_a_node_that_dies_gives_the_others_an_error(machine, tmp_path):
    need_gloo(machine, 2)
    error, killed = in_processes(machine, 2, comm_workers.lose_a_node, tmp_path)
    assert killed is None
    assert "torch.distributed failed" in error


@pytest.mark.parametrize(("size", "nodes"), [(2, 1), (4, 1), (8, 1), (2, 2)])
def test_the_layer_example_matches_plain_pytorch(machine, tmp_path, size, nodes):
    need_gloo(machine, nodes)
    errors = in_processes(machine, size, comm_workers.layer, tmp_path, nodes)
    assert all(0 < error < 0.01 for error in errors), errors
