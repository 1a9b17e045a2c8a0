"""Independent fits, on the workers that `joblib.parallel_config` names, or else in turn."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

import cloudpickle
import joblib
from joblib.parallel import get_active_backend

from liftwatch.training import ranks
from liftwatch.training.task import Context

T = TypeVar("T")
# On a worker, the way back to the cluster for fits within a fit.
_outer: ContextVar[tuple[Any, int | None] | None] = ContextVar("outer", default=None)


def _backend() -> tuple[Any, int]:
    backend, wanted = _outer.get() or get_active_backend()
    return backend, wanted or backend.default_n_jobs


def workers() -> int:
    """Under torchrun the ranks move together, so they hand nothing out."""
    backend, wanted = _backend()
    return 1 if ranks.count() > 1 else int(backend.effective_n_jobs(wanted))


def spread(jobs: Sequence[tuple[Callable[[Context], T], Context]]) -> Iterator[T]:
    """Each fit's result, in order. Without workers, a fit starts only when it is asked for.

    A fit must take its randomness from its context alone.
    """
    if len(jobs) < 2 or workers() < 2:
        return (fit(context) for fit, context in jobs)
    backend, wanted = _backend()
    calls = (joblib.delayed(_on_worker)(_packed(*job)) for job in jobs)
    results = joblib.Parallel(wanted, backend, batch_size=1, pre_dispatch="all")(calls)
    return map(cloudpickle.loads, results)


def members(fit: Callable[[Context], T], name: str, count: int, context: Context) -> list[T]:
    """An ensemble: the same fit under `count` seeds."""

    def member(number: int) -> Callable[[Context], T]:
        def announced(own: Context) -> T:
            own.progress(f"{name} {number + 1} of {count}")
            return fit(own)

        return announced

    return list(spread([(member(n), context.child(name, n)) for n in range(count)]))


def _packed(fit: Callable[[Context], Any], context: Context) -> bytes:
    """As bytes, since joblib waits for ever on what Dask itself fails to serialise.

    The terminal stays here, and another machine has another monotonic clock.
    """
    context = replace(
        context,
        show=Context().show,
        deadline=context.deadline - time.monotonic() + time.time(),
        checkpoint=context.checkpoint and context.checkpoint.absolute(),
    )
    return bytes(cloudpickle.dumps((fit, context)))


def _on_worker(job: bytes) -> bytes:
    fit, context = cloudpickle.loads(job)
    shared = context.checkpoint and context.checkpoint.parent.is_dir()
    context = replace(
        context,
        deadline=context.deadline - time.time() + time.monotonic(),
        checkpoint=context.checkpoint if shared else None,
    )
    token = _outer.set(get_active_backend())
    try:
        with joblib.parallel_config("sequential"):  # or scikit-learn would send off each tree
            return bytes(cloudpickle.dumps(fit(context)))
    finally:
        _outer.reset(token)
