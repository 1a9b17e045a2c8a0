"""The core's state as keyed bytes, and back. Only wells that have changed are written."""

from collections.abc import Callable, Iterable, Iterator

from liftwatch.edge_runtime.gateway.core import Core, Site
from liftwatch.edge_runtime.gateway.duty import Duty, Trial
from liftwatch.edge_runtime.gateway.roster import Well
from liftwatch.edge_runtime.gateway.runner import Drift, Runner
from liftwatch.edge_runtime.gateway.watch import Watch
from liftwatch.edge_runtime.packing import pack, unpack
from liftwatch.edge_runtime.rows import Row

Change = tuple[str, str, bytes | None]  # space, key, and the data or None to delete
Load = Callable[[str], Iterable[tuple[str, bytes]]]
_PER_MODEL = ("window/", "watch/", "shape/", "drift/", "trial/")
PER_WELL = ("well", "window/", "watch/")


def _window(duty: Duty, runner: Runner) -> str:
    # A shadow of the same shape starts from the live model's windows, and those are the ones saved.
    return f"window/{duty.name}/{runner.shape}"


def _drift(duty: Duty) -> str:
    return f"drift/{duty.live.model.digest.hex()}"


def _trial(duty: Duty) -> str:
    return "/".join(["trial", *(runner.model.digest.hex() for runner in duty.runners())])


def _watch(duty: Duty) -> str:
    return f"watch/{duty.name}"


def _shape(duty: Duty) -> str:
    return f"shape/{duty.name}"


def windows(core: Core) -> set[str]:
    return {_window(duty, runner) for duty in core.duties for runner in duty.runners()}


def obsolete(core: Core, saved: Iterable[str], complete: bool) -> list[str]:
    """The spaces of models that have gone. One that may only have failed to load keeps its own."""
    kinds = (_watch, _shape, _drift, _trial)
    in_use = windows(core) | {space(duty) for duty in core.duties for space in kinds}
    running = (f"window/{duty.name}/" for duty in core.duties)
    doomed = _PER_MODEL if complete else ("drift/", "trial/", *running)
    return [space for space in saved if space.startswith(doomed) and space not in in_use]


def abandoned(spaces: Iterable[str], load: Load) -> Iterator[Watch]:
    for space in spaces:
        if space.startswith("watch/"):
            yield from (unpack(data, Watch) for _, data in load(space))


def changes(core: Core) -> Iterator[Change]:
    yield "core", "site", pack(core.site)
    for name in core.roster.changed:
        yield "well", name, pack(core.wells[name])
    for duty in core.duties:
        yield _drift(duty), "", pack(duty.live.drift)
        yield _trial(duty), "", pack(duty.trial)
        yield _shape(duty), "", duty.live.shape.encode()
        runners = {_window(duty, runner): runner for runner in reversed(duty.runners())}
        for name in core.roster.changed:
            serves = duty.terms(name).serves
            for space, runner in runners.items():
                yield space, name, runner.snapshot(name) if serves else None
            yield _watch(duty), name, pack(duty.watches[name]) if name in duty.watches else None


def restore(core: Core, load: Load, history: Callable[[str], Iterable[Row]]) -> None:
    """Load a new `core`. Windows that have no snapshot are rebuilt from `history`."""
    for _, data in load("core"):
        core.site = unpack(data, Site)
    wells = [(name, unpack(data, Well)) for name, data in load("well")]
    core.wells.update(sorted(wells, key=lambda pair: pair[1].serial))
    for duty in core.duties:
        for _, data in load(_drift(duty)):
            duty.live.drift = unpack(data, Drift)
        for _, data in load(_trial(duty)):
            duty.trial = unpack(data, Trial)
        for name, data in load(_watch(duty)):
            duty.watches[name] = unpack(data, Watch)
        for runner in duty.runners():
            served = {name for name in core.wells if duty.terms(name).serves}
            for name, data in load(_window(duty, runner)):
                if name in served and runner.restore(name, data):
                    served.remove(name)
            for name in served if runner.needs_history else ():
                runner.refill(core.with_running(name, history(name)), duty.terms(name).fixed)
                core.roster.changed.add(name)
            if runner is duty.live and runner.needs_history:
                # A promoted shadow has snapshots, but it too may have met the well already faulty.
                same = dict(load(_shape(duty))).get("") == runner.shape.encode()
                _hold(core, duty, served if same else core.wells)


def _hold(core: Core, duty: Duty, relearned: Iterable[str]) -> None:
    """A baseline learned from a faulty pump calls it normal, so it must not clear the alarm."""
    for name in relearned:
        if name in duty.watches and (tracker := duty.watches[name].tracker).alarm.on:
            tracker.held = True
            core.roster.changed.add(name)
