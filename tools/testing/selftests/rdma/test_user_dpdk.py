# SPDX-License-Identifier: GPL-2.0
"""DPDK's own mana driver, on raw-packet QPs and RSS."""

import re
import shlex
import shutil

import pytest

from user_programs import SOURCE

# DPDK needs SSE 4.2, and one CPU that does nothing but poll.
pytestmark = [pytest.mark.full, pytest.mark.lab(cpus=2, qemu_args=("-cpu", "Nehalem,+rdrand"))]

LTS = pytest.mark.lab(kernel="lts")

QUEUES = 4
FLOWS = 100

TESTPMD = f"""
echo 128 >/proc/sys/vm/nr_hugepages
ip link set eth0 down
rm -f /run/testpmd; mkfifo /run/testpmd
function=$(basename "$(readlink /sys/class/net/eth0/device)")
stdbuf -oL dpdk-testpmd -l 0-1 --in-memory --no-telemetry -a "$function" -- -i \
    --rxq={QUEUES} --txq={QUEUES} --rxd=128 --txd=128 --total-num-mbufs=4096 \
    --forward-mode=5tswap <>/run/testpmd
"""


@pytest.mark.parametrize("driver", [pytest.param(name, marks=pytest.mark.lab(driver=name))
                                    for name in ("in-tree", "ours")])
@pytest.mark.parametrize("kernel", ["default", pytest.param("lts", marks=LTS)])
def test_testpmd_forwards_on_four_queues_restarts_and_gives_the_port_back(pair, driver, kernel):
    if not shutil.which("dpdk-testpmd"):
        pytest.skip('DPDK is only in the root of "lab --full"')
    client, server = pair.client, pair.server
    objects = client.model.objects()
    server.run(f"ip neighbour replace $PEER lladdr {client.mac} dev eth0")
    testpmd = client.start(TESTPMD)
    testpmd.expect("testpmd> ", 180)

    def tell(command, answer):
        seen = len(testpmd.output)
        client.run(f"echo {shlex.quote(command)} >/run/testpmd")
        testpmd.expect(rf"(?s)\A.{{{seen}}}.*{answer}")
        return testpmd.output[seen:]

    for _ in range(2):
        tell("start", "TX RS bit threshold")
        server.run(f"python3 {shlex.quote(str(SOURCE / 'udp_flows.py'))} $PEER {FLOWS}")
        streams = re.findall(r"RX Port= *0/Queue= *(\d+).*\s+RX-packets: (\d+)",
                             tell("stop", "Done"))
        assert [int(queue) for queue, _ in streams] == list(range(QUEUES))
        assert all(int(packets) >= FLOWS // QUEUES // 3 for _, packets in streams)
        tell("port stop all", "Done")
        assert client.model.objects()["ethernet_wq"] == 0
        tell("port start all", "Done")
    tell("quit", "Bye")
    testpmd.wait()

    server.run("ip neighbour delete $PEER dev eth0")
    client.run("echo 0 >/proc/sys/vm/nr_hugepages; ip link set eth0 up; wait-rdma")
    assert "3 received" in client.output("ping -c 3 -i 0.1 -w 30 $PEER")
    assert client.model.objects() == objects
