# SPDX-License-Identifier: GPL-2.0
"""make demo: NFS over RDMA, with our module on both ends."""

import hashlib
import os
import sys
import time
from dataclasses import replace

from . import host, nfs
from .config import Config
from .errors import LabError
from .guest import Guest
from .pair import Pair

MIB = 1 << 20
SIZE = 64 * MIB


def _step(text: str) -> None:
    print(f"\n== {text}", flush=True)


def _row(label: str, value: object) -> None:
    print(f"   {label:34}{value}", flush=True)


def _require(condition: bool, failure: str) -> None:
    if not condition:
        raise LabError(f"the demo failed: {failure}")


def _device_counters(guest: Guest) -> dict[str, int]:
    lines = guest.output("cd /sys/class/infiniband/$RDMA_DEV/ports/1/hw_counters; grep . *")
    return {name: int(value) for name, value in (line.split(":") for line in lines.splitlines())}


def _copy(pair: Pair) -> None:
    data = os.urandom(SIZE)
    source = pair.client.share / "files/data"
    source.write_bytes(data)
    _step(f"Writing {SIZE // MIB} MiB, and reading it back past the client's cache")
    pair.client.run(f"dd if=/lab/files/data of={nfs.MOUNT}/data bs=1M conv=fsync", timeout=600)
    stored = pair.server.start(f"md5sum <{nfs.EXPORT}/data")
    read = pair.client.start(f"dd if={nfs.MOUNT}/data bs=1M iflag=direct status=none | md5sum")
    sums = {"written by the client": hashlib.md5(data).hexdigest(),
            "stored on the server": stored.wait(600).output.split()[0],
            "read back by the client": read.wait(600).output.split()[0]}
    for label, checksum in sums.items():
        _row(f"MD5 {label}", checksum)
    _require(len(set(sums.values())) == 1, "the checksums differ")


def _show_evidence(pair: Pair, before: dict[str, int]) -> None:
    _step("The client's /proc/self/mountstats")
    transport = nfs.transport(pair.client)
    _row("transport", "rdma")
    _row("connections made", transport.connects)
    _row("chunks fetched by RDMA READ", transport.read_chunks)
    _row("chunks filled by RDMA WRITE", transport.write_chunks)
    _row("bytes received in them", transport.bytes_replied)
    _require(transport.connects == 1, "the connection was rebuilt")
    _require(transport.read_chunks >= SIZE // MIB and transport.bytes_replied >= SIZE,
             "RDMA chunks did not carry the data")

    _step(f"The counters of the client's {pair.client.rdma_device} that moved")
    moved = {name: value - before[name] for name, value in _device_counters(pair.client).items()}
    for name, value in moved.items():
        if value:
            _row(name, value)
    _require(min(moved["tx_bytes"], moved["rx_bytes"]) >= SIZE,
             "the RDMA device did not carry the data")


def demo() -> None:
    start = time.monotonic()
    pair = Pair(replace(Config.of(slub_debug=False), pcap=False), "demo")
    _step("Booting two machines, each with a modelled MANA adapter")
    _row("logs", os.path.relpath(pair.directory))
    with pair:
        for guest in (pair.client, pair.server):
            _row(f"{guest.name} {guest.address}", guest.output("modinfo -n mana_ib"))
        _step("Mounting NFS v4.2 with proto=rdma")
        nfs.serve(pair.server)
        before = _device_counters(pair.client)
        nfs.mount(pair.client, pair.server, "4.2")
        print("   " + pair.client.output(f"grep ' {nfs.MOUNT} ' /proc/mounts"))
        _copy(pair)
        _show_evidence(pair, before)
        nfs.unmount(pair.client)
    print(f"\nRDMA carried {SIZE // MIB} MiB each way, intact, on one connection, between "
          f"emulated machines ({time.monotonic() - start:.0f} s).")


def main() -> int:
    try:
        demo()
    except LabError as error:
        host.report(error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
