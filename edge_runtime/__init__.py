"""Everything a gateway runs. Training calls the same preprocessing."""

import os

# onnxruntime's Linux wheels report usage to Microsoft unless this is set before their import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
