"""The one module that owns onnxruntime."""

from typing import Literal

import numpy as np
import onnxruntime as ort

from liftwatch.edge_runtime.errors import InputError
from liftwatch.edge_runtime.rows import Array
from liftwatch.edge_runtime.spec import Tensors

Provider = Literal["auto", "cpu", "cuda"]
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
EXACT = "exact_in_batches"  # in a graph's metadata, where batch size cannot move its answers
_BATCH = 256  # onnxruntime's memory grows with the largest batch that it has seen


class Graph:
    def __init__(self, graph: bytes, provider: Provider = "cpu") -> None:
        self._session = _open(graph, provider)
        self.provider = "cuda" if _CUDA in self._session.get_providers() else "cpu"
        if provider == "cuda" and self.provider != "cuda":  # It falls back without raising.
            raise InputError(
                'provider = "cuda", but onnxruntime could not start on a GPU: install the `gpu` '
                'extra and its CUDA and cuDNN libraries, or set provider = "auto"'
            )
        self.inputs = [entry.name for entry in self._session.get_inputs()]
        self._exact = EXACT in self._session.get_modelmeta().custom_metadata_map

    def run(self, tensors: Tensors, together: int = 1) -> Array:
        """Networks round differently at each batch size, so they always get `together` inputs."""
        answers: list[Array] = []
        size = _BATCH if self._exact else together
        for start in range(0, len(tensors[self.inputs[0]]), size):
            feed = {name: tensors[name][start : start + size] for name in self.inputs}
            answers.append(self._session.run(None, feed)[0])
        return answers[0] if len(answers) == 1 else np.concatenate(answers)


def _open(graph: bytes, provider: Provider) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # Idle threads would spin.
    options.log_severity_level = 4  # Failures are raised, and reported by the caller.
    providers: list[object] = [_CPU]
    if provider != "cpu" and _CUDA in ort.get_available_providers():
        providers.insert(0, (_CUDA, {"use_tf32": "0"}))  # TF32 would break parity.
    try:
        return ort.InferenceSession(graph, options, providers=providers)
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise InputError(f"onnxruntime cannot load the graph ({error}); export it again") from None
