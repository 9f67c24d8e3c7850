"""A Ray cluster of a head and two nodes, which runs the commands that it reads from standard input.

It must be started in a network namespace of its own, since Ray probes outside addresses.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
from pathlib import Path

# A command that creates this file in its folder has a node killed, and the file is then removed.
REMOVE_NODE = "remove-node"
QUICK_TO_NOTICE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
}


def bring_loopback_up():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def serve(answers):
    from ray.cluster_utils import Cluster

    small = {"object_store_memory": 100 << 20}
    head = {"num_cpus": 0, "include_dashboard": False, "_system_config": QUICK_TO_NOTICE, **small}
    cluster, nodes = Cluster(initialize_head=True, head_node_args=head), []
    try:
        for line in sys.stdin:
            command, folder = json.loads(line)
            nodes += [cluster.add_node(num_cpus=1, **small) for _ in range(2 - len(nodes))]
            command = [cluster.address if each == "ADDRESS" else each for each in command]
            process = subprocess.Popen(
                command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
            )
            out, err = "", "It did not end."
            for _ in range(2400):
                try:
                    out, err = process.communicate(timeout=0.1)
                    break
                except subprocess.TimeoutExpired:
                    if (request := Path(folder, REMOVE_NODE)).exists():
                        cluster.remove_node(nodes.pop(0), allow_graceful=False)
                        request.unlink()
            process.kill()
            print(json.dumps([process.wait(), out, err, len(nodes)]), file=answers, flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    bring_loopback_up()
    answers, sys.stdout = sys.stdout, sys.stderr
    serve(answers)
