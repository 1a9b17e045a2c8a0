"""`curve-net`: the networks of `curves`, trained further on the user's cards.

With many wells they can learn what the simulator leaves out.
"""

from typing import Annotated

from msgspec import Meta

from liftwatch.training.dataset import Dataset
from liftwatch.training.dynacard.curves import QUICK
from liftwatch.training.dynacard.encoder import INPUTS, Classifier, Pretraining, encoders
from liftwatch.training.dynacard.weights import well_weights
from liftwatch.training.network import Network, Schedule
from liftwatch.training.parts import Blend, Chain, Part, Softmax
from liftwatch.training.task import Context, Recipe

_EPOCH_CARDS = (512, 8192)  # drawn for an epoch: enough steps on a small set, bounded on a large


class CurveNetOptions(Pretraining, frozen=True):
    epochs: Annotated[int, Meta(ge=1)] = 12
    rate: Annotated[float, Meta(gt=0, le=1)] = 3e-3
    augment: bool = True


def fit(data: Dataset, options: CurveNetOptions, context: Context) -> Part:
    tensors = {name: data.tensors[name] for name in INPUTS}
    drawn = min(max(len(data), _EPOCH_CARDS[0]), _EPOCH_CARDS[1])
    schedule = Schedule(options.epochs, 64, options.rate, 0.05, drawn)
    members = []
    for number, encoder in enumerate(encoders(options, data.features, context)):
        network, own = Classifier(encoder, len(data.classes)), context.child("member", number)
        network.learn(tensors | {"y": data.y}, schedule, own, well_weights(data), options.augment)
        members.append(Chain(Network(network, tensors), Softmax()))
    return Blend(members)


CURVE_NET = Recipe(fit, CurveNetOptions, ("curves",), quick=QUICK | {"epochs": 3})
