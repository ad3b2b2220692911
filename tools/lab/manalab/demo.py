# SPDX-License-Identifier: GPL-2.0
"""make demo: a storage protocol over RDMA, with our module on both ends."""

import argparse
import hashlib
import os
import sys
import time
from dataclasses import replace

from . import host, kernel, nfs
from .config import Config
from .consumers import Consumer, Iser, Nfs, Nvme
from .errors import LabError, Unavailable
from .guest import Guest
from .pair import Pair

MIB = 1 << 20
SIZE = 64 * MIB
PROTOCOLS: dict[str, tuple[type[Consumer], str, str]] = {
    # What the step is called, and a command with which the client shows the connection.
    "nfs": (Nfs, "Mounting NFS v4.2 with proto=rdma", f"grep ' {nfs.MOUNT} ' /proc/mounts"),
    "iser": (Iser, "Logging in to an iSCSI target over iSER", "iscsiadm -m session"),
    "nvme": (Nvme, "Connecting to an NVMe-oF target over RDMA", "nvme list-subsys | tail -n 1"),
}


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


def _copy(consumer: Consumer) -> None:
    data = os.urandom(SIZE)
    _step(f"Writing {SIZE // MIB} MiB to {consumer.path}, and reading it back past the cache")
    consumer.write(data)
    copies = {"written by the client": data, "stored on the server": consumer.stored(SIZE),
              "read back by the client": consumer.read(SIZE)}
    for label, copy in copies.items():
        _row(f"MD5 {label}", hashlib.md5(copy).hexdigest())
    _require(all(copy == data for copy in copies.values()), "the copies differ")


def _show_mountstats(pair: Pair) -> None:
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


def _show_counters(pair: Pair, before: dict[str, int]) -> None:
    _step(f"The counters of the client's {pair.client.rdma_device} that moved")
    moved = {name: value - before[name] for name, value in _device_counters(pair.client).items()}
    for name, value in moved.items():
        if value:
            _row(name, value)
    _require(min(moved["tx_bytes"], moved["rx_bytes"]) >= SIZE,
             "the RDMA device did not carry the data")


def _available(name: str) -> str:
    try:
        return kernel.get(name).name
    except Unavailable as error:
        host.say(f"{error.cause}; skipping it, and using the stock kernel")
        return "stock"


def demo(protocol: str, kernel_name: str) -> None:
    kind, title, show = PROTOCOLS[protocol]
    config = Config.of(kernel=_available(kernel_name), slub_debug=False)
    start = time.monotonic()
    pair = Pair(replace(config, pcap=False), "demo")
    _step("Booting two machines, each with a modelled MANA adapter")
    _row("logs", os.path.relpath(pair.directory))
    with pair:
        for guest in (pair.client, pair.server):
            _row(f"{guest.name} {guest.address}", guest.output("modinfo -n mana_ib"))
        _step(title)
        consumer = kind(pair.client, pair.server, SIZE)
        consumer.serve()
        before = _device_counters(pair.client)
        consumer.connect()
        qps = pair.client.model.counters()["rc_qps_connected"]
        print("   " + pair.client.output(show))
        _copy(consumer)
        if kind is Nfs:
            _show_mountstats(pair)
        _show_counters(pair, before)
        _require(pair.client.model.counters()["rc_qps_connected"] == qps,
                 "the connection was rebuilt")
        consumer.disconnect()
    print(f"\nRDMA carried {SIZE // MIB} MiB each way, intact, on one connection, between "
          f"emulated machines ({time.monotonic() - start:.0f} s).")


def main() -> int:
    parser = argparse.ArgumentParser(prog="make demo", description=__doc__)
    parser.add_argument("protocol", metavar="ULP", choices=PROTOCOLS)
    parser.add_argument("--kernel", type=kernel.checked_name, default="stock")
    args = parser.parse_args()
    try:
        demo(args.protocol, args.kernel)
    except LabError as error:
        host.report(error)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
