# SPDX-License-Identifier: GPL-2.0
"""rds_messages.py ADDRESS [PEER [mr]]: echoes RDS messages, or sends some and checks the echoes.

With "mr" it sends one message that registers a buffer.
"""

import array
import os
import socket
import struct
import sys

PORT = 4000
SOL_RDS, SO_RDS_TRANSPORT, RDS_CMSG_RDMA_MAP, RDS_TRANS_IB = 276, 8, 3, 0
# Either side of one fragment, and many fragments.
LENGTHS = (1, 100, 4095, 4096, 4097, 32768, 100001) * 4


def main(address: str, peer: str = "", mr: str = "") -> None:
    with socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET) as sock:
        sock.setsockopt(SOL_RDS, SO_RDS_TRANSPORT, RDS_TRANS_IB)
        sock.bind((address, PORT))
        print("bound", flush=True)
        if not peer:
            while True:
                sock.sendto(*sock.recvfrom(max(LENGTHS) + 1))
        if mr:
            buffer = array.array("B", bytes(4096))
            request = struct.pack("4Q", *buffer.buffer_info(), 0, 0)
            sock.sendmsg([b"mr"], [(SOL_RDS, RDS_CMSG_RDMA_MAP, request)], 0, (peer, PORT))
            return
        for length in LENGTHS:
            message = os.urandom(length)
            sock.sendto(message, (peer, PORT))
            if sock.recv(length + 1) != message:
                sys.exit(f"wrong echo of {length} bytes")
        print(f"{sum(LENGTHS)} bytes echoed")


if __name__ == "__main__":
    main(*sys.argv[1:])
