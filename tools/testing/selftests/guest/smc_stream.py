# SPDX-License-Identifier: GPL-2.0
"""smc_stream.py ADDRESS [PEER]: echoes one SMC stream, or sends one and checks its echo."""

import os
import socket
import struct
import sys

PORT = 4001
IPPROTO_SMC = 256
NETLINK_GENERIC, REQUEST_WITH_ACK = 16, 5
CONTROLLER, GET_FAMILY, FAMILY_ID, FAMILY_NAME = 16, 3, 1, 2
SMC_ADD_UEID, SMC_EID = 10, 1
LENGTHS = (1, 100, 4097, 30001) * 8


def ask(family: int, command: int, attribute: int, text: str) -> bytes:
    """One generic netlink request with one string. Returns the first answer."""
    value = text.encode() + b"\0"
    body = struct.pack("BBxxHH", command, 1, 4 + len(value), attribute) + value
    body += bytes(-len(body) % 4)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as link:
        link.send(struct.pack("IHHII", 16 + len(body), family, REQUEST_WITH_ACK, 0, 0) + body)
        return link.recv(4096)


def allow_version_2() -> None:
    """Only version 2 runs on RoCE v2, and only between hosts that share an enterprise id."""
    found = ask(CONTROLLER, GET_FAMILY, FAMILY_NAME, "SMC_GEN_NETLINK")
    family, = struct.unpack_from("H", found, found.index(struct.pack("HH", 6, FAMILY_ID), 20) + 4)
    error, = struct.unpack_from("i", ask(family, SMC_ADD_UEID, SMC_EID, "LAB".ljust(32)), 16)
    if error:
        sys.exit(f"the enterprise id was refused: {os.strerror(-error)}")


def main(address: str, peer: str = "") -> None:
    allow_version_2()
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, IPPROTO_SMC) as sock:
        if not peer:
            sock.bind((address, PORT))
            sock.listen()
            print("listening", flush=True)
            with sock.accept()[0] as stream:
                while data := stream.recv(1 << 16):
                    stream.sendall(data)
            return
        sock.connect((peer, PORT))
        for length in LENGTHS:
            message = os.urandom(length)
            sock.sendall(message)
            if sock.recv(length, socket.MSG_WAITALL) != message:
                sys.exit(f"wrong echo of {length} bytes")
        print(sum(LENGTHS))


if __name__ == "__main__":
    main(*sys.argv[1:])
