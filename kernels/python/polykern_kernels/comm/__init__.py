"""Collectives between ranks: all-reduce, and the dispatch and combine of expert parallelism."""

from polykern_kernels.comm.communicator import Communicator, Plan, select_all_reduce
from polykern_kernels.comm.exchange import Dispatched, Exchange

__all__ = ["Communicator", "Dispatched", "Exchange", "Plan", "select_all_reduce"]
