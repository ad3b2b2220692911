# SPDX-License-Identifier: GPL-2.0
"""rds_messages.py ADDRESS [PEER]: echoes RDS messages, or sends some and checks the echoes."""

import os
import socket
import sys

PORT = 4000
SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB = 276, 8, 0
# Either side of one fragment, and many fragments.
LENGTHS = (1, 100, 4095, 4096, 4097, 32768, 100001) * 4


def main(address: str, peer: str = "") -> None:
    with socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET) as sock:
        sock.setsockopt(SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB)
        sock.bind((address, PORT))
        print("bound", flush=True)
        if not peer:
            while True:
                sock.sendto(*sock.recvfrom(max(LENGTHS) + 1))
        for length in LENGTHS:
            message = os.urandom(length)
            sock.sendto(message, (peer, PORT))
            if sock.recv(length + 1) != message:
                sys.exit(f"wrong echo of {length} bytes")
        print(f"{sum(LENGTHS)} bytes echoed")


if __name__ == "__main__":
    main(*sys.argv[1:])
