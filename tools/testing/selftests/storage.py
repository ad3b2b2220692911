# SPDX-License-Identifier: GPL-2.0
"""What the tests of storage consumers share."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from manalab import Guest
from manalab.channel import wait_for
from manalab.consumers import Consumer

KIB = 1 << 10
MIB = 1 << 20
SCRIPTS = "python3 -IS $CHECKOUT/tools/testing/selftests/guest"
FUNCTION = "/sys/bus/pci/devices/0000:01:00.0"
UNBIND_IF_BOUND = ("! compgen -G '/sys/bus/auxiliary/drivers/mana_ib/mana.rdma.*' >/dev/null || "
                   "adapter unbind")


def digest(data: bytes | bytearray) -> tuple[int, str]:
    """Compared in place of the data, which pytest would print."""
    return len(data), hashlib.sha256(data).hexdigest()


def adapters(*guests: Guest) -> list[Guest]:
    return [guest for guest in guests if guest.config.device == "mana"]


def rc_qps(guest: Guest) -> list[dict[str, Any]]:
    return [qp for qp in guest.model.command("qps")["qps"] if qp["type"] == "rc"]


def await_true(guest: Guest, ready: Callable[[], object], what: str, timeout: float = 60) -> None:
    wait_for(ready, what, timeout * guest.kernel.slowdown, guest.check)


@contextlib.contextmanager
def serving(consumer: Consumer) -> Iterator[Consumer]:
    """After a failure the guests are discarded, so nothing is undone then."""
    consumer.serve()
    yield consumer
    consumer.stop()


@contextlib.contextmanager
def connected(consumer: Consumer, **options: Any) -> Iterator[Consumer]:
    with serving(consumer):
        consumer.connect(**options)
        yield consumer
        consumer.disconnect()


def round_trip(consumer: Consumer, size: int = MIB) -> None:
    """Random data reaches the target and comes back, and RDMA is what carries it."""
    adapter = adapters(consumer.initiator, consumer.target)[0].model
    data = os.urandom(size)
    before = adapter.counters()
    consumer.write(data)
    assert digest(consumer.stored(size)) == digest(data)
    assert digest(consumer.read(size)) == digest(data)
    after = adapter.counters()
    assert min(after[name] - before[name] for name in ("tx_bytes", "rx_bytes")) >= size


def fio(guest: Guest, path: str, options: str = "--ioengine=libaio") -> None:
    guest.run(f"""
        fio --name=verify --filename={path} --size=2m --direct=1 --iodepth=8 --rw=randwrite \\
            --bsrange=4k-256k --verify=crc32c --verify_fatal=1 --verify_state_save=0 {options}
    """)


def echo_rds(active: Guest, passive: Guest) -> int:
    """Returns the bytes that came back intact. The connection stays for as long as the device."""
    for guest in (active, passive):
        guest.run("modprobe rds_rdma")
    echo = passive.start(f"exec {SCRIPTS}/rds_messages.py $ADDR")
    echo.expect("bound")
    echoed = active.output(f"{SCRIPTS}/rds_messages.py $ADDR $PEER").splitlines()[-1]
    echo.stop()
    return int(echoed.split()[0])


def echo_smc(active: Guest, passive: Guest) -> int:
    """Returns the bytes that came back intact. SMC falls back to TCP without a word."""
    echo = passive.start(f"modprobe smc; exec {SCRIPTS}/smc_stream.py $ADDR")
    echo.expect("listening")
    echoed = int(active.output(f"modprobe smc; {SCRIPTS}/smc_stream.py $ADDR $PEER"))
    echo.wait()
    return echoed


def refusals(guest: Guest) -> list[str]:
    """What the driver has logged that it refused, since the last call."""
    return re.findall(r"refused (.*)", guest.output("dmesg --read-clear"))


def assert_unbinds_without_a_trace(guest: Guest, limit: float) -> None:
    """Unbinding takes at most `limit` seconds and leaves the adapter as Ethernet alone had it."""
    start = time.monotonic()
    guest.run("adapter unbind")
    assert time.monotonic() - start < limit * guest.kernel.slowdown
    assert guest.model.objects() == guest.ethernet_objects
    guest.run("adapter bind; wait-rdma")


def rescan(guest: Guest) -> None:
    """Find a removed PCI function again. Its netdev is a new one, without addresses."""
    guest.run("echo 1 >/sys/bus/pci/rescan")
    guest.run("""
        until [[ -d /sys/class/net/eth0 ]]; do sleep 0.1; done
        echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
        echo 1 >/proc/sys/net/ipv6/conf/eth0/keep_addr_on_down
        ip link set eth0 up
        ip address add $ADDR/24 dev eth0
        ip address add $ADDR6/64 dev eth0 nodad
        wait-rdma
    """)


class VerifiedIo:
    """guest/verified_io.py, running on a consumer's initiator."""

    def __init__(self, consumer: Consumer, pause: float = 0) -> None:
        self._consumer = consumer
        self._files = consumer.initiator.share / "files"
        name = consumer.name
        self._job = consumer.initiator.start(
            f"exec {SCRIPTS}/verified_io.py {consumer.path} /lab/files/{name}.expected {pause}",
            name=f"I/O on {name}")
        self.advance()

    @property
    def rounds(self) -> int:
        return self._job.output.count("verified\n")

    @property
    def failed(self) -> bool:
        return "failed: " in self._job.output

    def check(self) -> None:
        assert not self.failed and not self._job.done(), (self._consumer.name, self._complaints())

    def advance(self, rounds: int = 8, timeout: float = 120) -> None:
        """Wait for more rounds than can have been in flight."""
        wanted = self.rounds + rounds
        await_true(self._consumer.initiator,
                   lambda: self.rounds >= wanted or self.failed or self._job.done(),
                   f"I/O on {self._consumer.name}", timeout)
        assert self.rounds >= wanted and not self.failed, self._complaints()

    def finish(self) -> None:
        """Stop, and check that the target holds every write that was acknowledged."""
        assert self._job.stop().status == 0, self._complaints()
        assert not self.failed, self._complaints()
        expected = (self._files / f"{self._consumer.name}.expected").read_bytes()
        assert digest(self._consumer.stored(len(expected))) == digest(expected)

    def _complaints(self) -> str:
        return self._job.output.replace("verified\n", "")
