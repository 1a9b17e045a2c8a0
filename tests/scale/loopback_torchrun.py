"""torchrun with two processes, listening only on loopback.

torchrun's store would listen on every interface. It reuses one that its process already has.
"""

import os
import socket
import sys

from torch import distributed
from torch.distributed import run

if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    store = distributed.TCPStore(
        host, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach()
    )
    run.main(
        ["--nproc-per-node=2", f"--master-addr={host}", f"--master-port={port}", *sys.argv[1:]]
    )
