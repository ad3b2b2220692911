# SPDX-License-Identifier: GPL-2.0
"""udp_flows.py ADDRESS COUNT: sends a datagram on each of COUNT flows, and expects it back."""

import os
import socket
import sys


def main() -> None:
    address, count = sys.argv[1], int(sys.argv[2])
    for flow in range(count):
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as link:
            link.settimeout(30)
            link.bind(("", 20000 + flow))
            link.connect((address, 7))
            data = os.urandom(1 + flow * 23 % 1400)
            link.send(data)
            if link.recv(2000) != data:
                sys.exit(f"flow {flow} came back changed")


if __name__ == "__main__":
    main()
