"""Executors for tasks: the calling process, local worker processes, and a Dask cluster."""

import queue
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from typing import Any

from mmab_env.support.optional_imports import require_extra
from mmab_env.support.validation import InputError
from mmab_env.support.worker_processes import start_worker_pool

CONNECT_TIMEOUT_SECONDS = 15


class InProcessExecutor(Executor):
    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(function(*arguments, **keywords))
        return future


class IsolatedProcessExecutor(Executor):
    """Keeps one pool for each process, so that a crash breaks only its own task. `submit` waits for an idle process."""

    def __init__(self, worker_count: int) -> None:
        self._pools: list[Any] = []
        self._idle_pools: queue.LifoQueue[Executor | None] = queue.LifoQueue()
        for _ in range(worker_count):
            self._idle_pools.put(None)  # started on first use

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        pool = self._idle_pools.get() or self._start_pool()
        try:
            future = pool.submit(function, *arguments, **keywords)
        except BrokenExecutor:
            pool = self._start_pool()
            future = pool.submit(function, *arguments, **keywords)
        future.add_done_callback(lambda _: self._idle_pools.put(pool))
        return future

    def _start_pool(self) -> Executor:
        self._pools.append(pool := start_worker_pool(1))
        return pool

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool in self._pools:
            pool.shutdown(wait, kill_workers=True)


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """Connect to a Dask scheduler, as a context manager. This needs the extra `cluster`.

    Args:
        address: The scheduler's address, such as `"tcp://127.0.0.1:8786"`.

    Yields:
        An executor for `run_suite`.

    Raises:
        InputError: If the scheduler does not answer within 15 seconds.
    """
    require_extra("cluster", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot connect to a Dask scheduler at address={address!r}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
