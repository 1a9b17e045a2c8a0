"""From a fitted model to an ONNX graph, a parity check and a bundle."""
