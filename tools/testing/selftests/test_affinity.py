# SPDX-License-Identifier: GPL-2.0
"""An NVMe-oF read completes on the CPU that asked for it, so it needs no IPI."""

from dataclasses import replace
from typing import NamedTuple

import pytest

from manalab import Config, Pair, kernel
from manalab.consumers import Nvme
from manalab.errors import Unavailable
from storage import connected

pytestmark = pytest.mark.full

READS = 200


class Layout(NamedTuple):
    nodes: int
    cores: int  # of each node
    threads: int  # of each core

    @property
    def cpus(self):
        return self.nodes * self.cores * self.threads


KERNELS = {"6.12": "lts", "6.17": "6.17", "7.3": "stock"}
LAYOUTS = [Layout(1, 2, 2), Layout(1, 4, 2), Layout(1, 5, 1), Layout(2, 3, 1), Layout(2, 2, 2)]


def machines(name, layout):
    """Only the initiator is wide. QEMU shows threads only on a CPU of Intel's."""
    config = Config.of(kernel=name, slub_debug=False)
    client = replace(config.client, cpus=layout.cpus, nodes=layout.nodes, qemu_args=(
        "-smp", f"sockets={layout.nodes},cores={layout.cores},threads={layout.threads}",
        "-cpu", "qemu64,+rdrand,vendor=GenuineIntel"))
    return Config(client, config.server, pcap=False)


def layout_seen(guest):
    nodes, cores, cpus = guest.output("""
        cd /sys/devices/system
        ls -d node/node*/cpu[0-9]* | cut -d/ -f2 | sort -u | wc -l
        sort -u cpu/cpu[0-9]*/topology/thread_siblings_list | wc -l
        nproc
    """).split()
    return Layout(int(nodes), int(cores) // int(nodes), int(cpus) // int(cores))


def by_cpu(table, cpus, *names):
    """The sums of the lines of /proc/interrupts that have one of the names."""
    lines = [line.split() for line in table.splitlines() if any(name in line for name in names)]
    return [sum(int(line[1 + cpu]) for line in lines) for cpu in range(cpus)]


def read_on(nvme, cpu, cpus):
    """For each read: the IPIs that this CPU took, and the adapter's interrupts on every CPU."""
    before, after = nvme.initiator.output(f"""
        taskset -pc {cpu} $$ >/dev/null
        before=$(</proc/interrupts)
        dd if={nvme.path} of=/dev/null iflag=direct bs=4k count={READS} status=none
        echo "$before@@$(</proc/interrupts)"
    """).split("@@")

    def each(*names):
        return [(now - then) / READS
                for now, then in zip(by_cpu(after, cpus, *names), by_cpu(before, cpus, *names))]

    return each("RES:", "CAL:")[cpu], each("mana")


@pytest.mark.parametrize("version, layout", [
    pytest.param(version, layout, id=f"{version}-{'x'.join(map(str, layout))}")
    for version in KERNELS for layout in LAYOUTS])
def test_an_nvme_read_takes_no_ipi(version, layout):
    try:
        kernel.get(KERNELS[version])
    except Unavailable as error:
        pytest.skip(error.cause)
    with Pair(machines(KERNELS[version], layout), "test") as pair:
        assert layout_seen(pair.client) == layout
        with connected(Nvme(pair.client, pair.server)) as nvme:
            taken = [read_on(nvme, cpu, layout.cpus) for cpu in range(layout.cpus)]

    for cpu, (ipis, interrupts) in enumerate(taken):
        print(f"each read on CPU {cpu}: {ipis:.2f} IPIs; interrupts by CPU {interrupts}")
    # The rest of the kernel sends a few IPIs too, and the admin queue has a few interrupts.
    assert [round(ipis, 1) for ipis, _ in taken] == [0] * layout.cpus
    for cpu, (_, interrupts) in enumerate(taken):
        assert interrupts[cpu] > 0.9 * sum(interrupts)
