"""Thread-pool execution, with progress reporting and cancellation in the caller's thread."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

import numpy as np

from bayestrees.types import Array, Progress

CACHE_BLOCK_ROWS = 352  # rows whose draws fit the CPU cache; a power of two would cause conflict misses


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def run_parallel[ResultT](
    task: Callable[[int, Progress], ResultT],
    task_count: int,
    progress: Progress | None = None,
    thread_count: int | None = None,
) -> list[ResultT]:
    """Run `task(index, task_progress)` for each index below `task_count`, and return the results in order.

    `progress` receives the tasks' mean completed fraction. `thread_count` defaults to one per CPU.
    """
    fractions, cancelled = np.zeros(task_count), threading.Event()

    def run_task(index: int) -> ResultT:
        def report_progress(fraction: float) -> None:
            if cancelled.is_set():
                raise CancelledError
            fractions[index] = fraction

        result = task(index, report_progress)
        fractions[index] = 1
        return result

    if task_count == 1 and progress is None:
        return [run_task(0)]
    pool = ThreadPoolExecutor(thread_count or get_cpu_count())
    try:
        futures = [pool.submit(run_task, index) for index in range(task_count)]
        pending = set(futures)
        while pending:
            finished, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
            for future in finished:
                future.result()
            if progress:
                progress(float(fractions.mean()))
        return [future.result() for future in futures]
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def map_blocks(
    task: Callable[[slice], Array],
    row_count: int,
    progress: Progress | None = None,
    block_size: int = CACHE_BLOCK_ROWS,
) -> Array:
    """Run `task` on slices of `block_size` of the `row_count` rows, and join its results on the last axis."""
    blocks = [slice(start, start + block_size) for start in range(0, max(row_count, 1), block_size)]
    results = run_parallel(lambda index, _: task(blocks[index]), len(blocks), progress)
    return np.concatenate(results, axis=-1)


def scale_progress(progress: Progress | None, start: float, stop: float) -> Progress | None:
    """Return a callback that maps a subtask's completed fraction to [`start`, `stop`] of `progress`."""
    return None if progress is None else lambda fraction: progress(start + fraction * (stop - start))
