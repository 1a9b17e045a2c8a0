"""Answers of a model that has seen only simulated cards, which must not raise an alarm."""

from liftwatch.edge_runtime.dynacard import well
from liftwatch.edge_runtime.dynacard.card import Card
from liftwatch.edge_runtime.rows import Values

# Over a stroke, a whole string carries its own weight and half the liquid's.
_WHOLE = 0.97
# Of the peak load. Rods alone open a card by their friction; a pump's liquid opens it further.
_THIN = 0.15
_FAST = "the pump looks full but runs fast for its load, which is no fault in itself"
_LOADED = "the shape suggests a parted rod, but the loads do not confirm it; check the pump card"


def doubts(card: Card, values: Values) -> dict[str, str]:
    """By the simulator's names. Once scaled, a light pump's ringing looks like a parted rod's."""
    return {"inertia": _FAST} | ({} if _is_unloaded(card, values) else {"parted_rod": _LOADED})


def _is_unloaded(card: Card, values: Values) -> bool:
    low, high = card.load.min(), card.load.max()
    if low <= 0.02 * high:  # rescaled, or slack: the level tells nothing
        return False
    up, down = low + (high - low) * card.curves.mean(axis=1)
    # The mean, because ringing drags the middle of the load's range down.
    carried = well.carried(card, values) * (up + down) / (low + high)
    return bool(carried < _WHOLE or up - down < _THIN * high)
