"""The one way of doing many runs."""

import contextlib
import multiprocessing
from collections.abc import Callable, Iterator
from typing import Any

from nncontrol.parallel.cluster import run_on_cluster
from nncontrol.parallel.job import Job, in_worker
from nncontrol.parallel.local import run_locally


def spread(job: Job, scheduler: str | None = None, progress: Callable[[float], None] | None = None) -> Iterator[Any]:
    """The job's answers, in order, from every core or from a Dask cluster."""
    if scheduler:
        answers = run_on_cluster(job, scheduler)
    elif len(job.items) < 2 or in_worker.get() or multiprocessing.current_process().daemon:
        answers = (job.run(index) for index in range(len(job.items)))
    else:
        answers = run_locally(job)
    with contextlib.closing(answers):
        for done, answer in enumerate(answers, 1):
            if progress:
                progress(done / len(job.items))
            yield answer
