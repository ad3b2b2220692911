# SPDX-License-Identifier: GPL-2.0
"""nfstest_rdma.py CAPTURE ARGUMENT...: Debian's nfstest_rdma, reading the model's capture.

RoCE bypasses the netdev, so the tcpdump that nfstest starts would see none of it.
"""

import importlib
import os
import runpy
import socket
import struct
import sys
import time
from pathlib import Path
from typing import Any

FILE_HEADER, RECORD_HEADER = 24, 16
CAPTURE = Path(sys.argv.pop(1))


def address_of(host: str = "", ipv6: bool = False) -> str:
    """nfstest would learn its own address by aiming a socket at a public one. Use the peer."""
    if host and host != "localhost":
        return host
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((os.environ["PEER"], 2049))
        return str(probe.getsockname()[0])


class Trace:
    """What the capture gains between two calls"""

    read_up_to = FILE_HEADER

    @classmethod
    def news(cls) -> bytes:
        with CAPTURE.open("rb") as file:
            header = file.read(FILE_HEADER)
            file.seek(cls.read_up_to)
            data = file.read()
        end = 0
        while end + RECORD_HEADER <= len(data):
            following = end + RECORD_HEADER + struct.unpack_from("I", data, end + 8)[0]
            if following > len(data):
                break
            end = following
        cls.read_up_to += end
        return header + data[:end]


def trace_start(host: Any, *args: object, **options: object) -> str:
    Trace.news()
    host.tracefile = f"{host.tmpdir}/{host.tracename}_{host.traceidx:03}.cap"
    host.traceidx += 1
    host.tracefiles.append(host.tracefile)
    host.traceproc = True
    return str(host.tracefile)


def trace_stop(host: Any) -> None:
    if host.traceproc:
        time.sleep(host.trcdelay)
        Path(host.tracefile).write_bytes(Trace.news())
        host.traceproc = None


def main() -> None:
    host = importlib.import_module("nfstest.host").Host
    host.get_ip_address = staticmethod(address_of)
    host.trace_start, host.trace_stop = trace_start, trace_stop
    runpy.run_path("/usr/bin/nfstest_rdma", run_name="__main__")


if __name__ == "__main__":
    main()
