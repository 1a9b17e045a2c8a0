"""The ONNX form of each kind of part. Every module here registers with `builder.convert`."""
