"""Runs on a Dask cluster."""

import collections
import logging
import pickle
import time
from collections.abc import Generator
from concurrent.futures import CancelledError
from typing import Any

from nncontrol import __version__
from nncontrol.errors import InputError
from nncontrol.parallel.job import Job, next_batch, next_size, run_batch

CONNECT_SECONDS = 10
BATCHES_AHEAD = 4  # for each of the cluster's threads
RECOUNT_SECONDS = 2.0  # workers come and go


def run_on_cluster(job: Job, address: str) -> Generator[Any, None, None]:
    try:
        import distributed
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'nncontrol[cluster]'") from None
    try:
        packed_job = job.packed(attach=True)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"the plant or controller cannot be sent to a cluster: {error}") from error
    try:
        distributed.comm.resolve_address(address)  # a client would hang on one of an unknown kind, such as http://
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"there is no Dask scheduler at {address}: {error}") from error
    with client:
        try:
            yield from _answers(client, job, packed_job)
        except distributed.KilledWorker as error:
            raise InputError(f"the same runs killed several workers of {address}; see their logs") from error
        except CancelledError as error:
            raise InputError(f"the scheduler at {address} was lost, or cancelled the runs") from error
        except ImportError as error:
            raise InputError(f"a worker of {address} lacks a package: {error}") from error


def _answers(client: Any, job: Job, packed_job: bytes) -> Generator[Any, None, None]:
    # A task, unlike scattered data, is made again when the worker that held it dies.
    shared = client.submit(bytes, packed_job, pure=False)
    waiting: collections.deque[Any] = collections.deque()
    sent, total, size = 0, len(job.items), 1
    threads, counted = sum(client.nthreads().values()), time.monotonic()
    if not threads:
        logging.getLogger("nncontrol").warning("The cluster has no workers yet; waiting for one.")
    while waiting or sent < total:
        if time.monotonic() > counted + RECOUNT_SECONDS:
            threads, counted = sum(client.nthreads().values()), time.monotonic()
        while sent < total and len(waiting) < BATCHES_AHEAD * max(threads, 1):
            batch = next_batch(sent, size, total, threads)
            packed = job.packed_batch(batch, attach=True)
            waiting.append(client.submit(run_batch, shared, packed, __version__, pure=False, priority=-sent))
            sent = batch.stop
        answers, seconds = waiting.popleft().result()
        size = next_size(len(answers), seconds)
        yield from answers
