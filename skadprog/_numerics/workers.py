"""Work in chunks: side by side, with a progress bar, and with the same result for any number of jobs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController

CALLS_PER_JOB = 4  # in one batch: enough to keep each job busy, and few enough to hold in memory


@dataclass(frozen=True)
class Workers:
    n_jobs: int | None = None
    verbose: bool = False
    memory: float = 2**30  # bytes that one task should stay within
    prefer: str | None = None  # "threads" for tasks that release the GIL: they copy nothing

    def map(self, function: Callable, tasks: Iterable[tuple], total: int, title: str) -> Iterator:
        """`function(*task)` for each of `total` tasks, in order."""
        results: Iterator
        if total == 1:
            results = (_on_one_thread(function, *task) for task in tasks)
        else:
            calls = (delayed(_on_one_thread)(function, *task) for task in tasks)
            results = self._results(calls)
        if not self.verbose:
            return results
        from tqdm.auto import tqdm

        return iter(tqdm(results, title, total, leave=False))

    def together(self, *steps: Callable[[], Any]) -> list:
        """The results of independent steps. They share their data, so threads run them."""
        backend, usual_jobs = get_active_backend(require="sharedmem")
        calls = (delayed(_on_one_thread)(step) for step in steps)
        return list(_in_threads(calls, backend.effective_n_jobs(self._or(usual_jobs))))

    def _results(self, calls: Iterator) -> Iterator:
        backend, usual_jobs = get_active_backend(prefer=self.prefer)
        if isinstance(backend, ThreadingBackend):
            return _in_threads(calls, backend.effective_n_jobs(self._or(usual_jobs)))
        return in_order(calls, self.n_jobs, prefer=self.prefer)

    def _or(self, usual_jobs: int | None) -> int:
        """`n_jobs`, or else what the user has set for joblib."""
        return (usual_jobs or 1) if self.n_jobs is None else self.n_jobs


def _in_threads(calls: Iterator, n_threads: int) -> Iterator:
    """As `in_order`. joblib looks for results only every 10 ms, which is half a round of learning."""
    if n_threads == 1:
        yield from (function(*arguments) for function, arguments, _ in calls)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        running: deque[Future] = deque()
        for function, arguments, _ in calls:
            running.append(pool.submit(function, *arguments))
            if len(running) == CALLS_PER_JOB * n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def in_order(calls: Iterator, n_jobs: int | None, **options: Any) -> Iterator:
    """The results of joblib's delayed `calls`, of which only a few are in memory at once."""
    try:
        parallel = Parallel(n_jobs, return_as="generator", **options)
    except ValueError:  # the multiprocessing backend gives only lists
        with Parallel(n_jobs, **options) as parallel:
            size = CALLS_PER_JOB * effective_n_jobs(n_jobs)
            while batch := list(islice(calls, size)):
                yield from parallel(batch)
    else:
        yield from parallel(calls)


@contextmanager
def one_thread() -> Iterator[None]:
    """A context or decorator for small products and trees, which threads slow down on a busy machine."""
    controller = _controller()
    needed = any(library.num_threads != 1 for library in controller.lib_controllers)  # quicker than limiting
    with controller.limit(limits=1) if needed else nullcontext():
        yield


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def _on_one_thread(function: Callable, *arguments: Any) -> Any:
    with one_thread():
        return function(*arguments)
