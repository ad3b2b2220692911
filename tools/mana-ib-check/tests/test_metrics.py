# SPDX-License-Identifier: GPL-2.0
"""--prometheus. Prometheus's own tools judge its format in test_monitoring.py."""

import pytest

from test_health import WAITING, Nfs, nvme


@pytest.fixture
def machine(machine):
    for name in ("requester_timeout", "current_rate", "sw_failed_qps", "lifespan"):
        machine.write(machine.port / "hw_counters" / name, 5)
    machine.write(machine.device / "firmware/max_mr", 131584)
    machine.write(machine.device / "firmware/fast_mr_pages", 4096)
    machine.write("proc/sys/kernel/random/boot_id", "first")
    (machine.function / "net/enP1s1/master").symlink_to("../eth0")
    machine.answers["rdma -j -dd resource show"] = [{"ifname": "mana_0", "mr": 404}]
    return machine


def samples(text):
    return {name.removeprefix("mana_ib_"): int(value) for line in text.splitlines()
            if not line.startswith("#") for name, _, value in [line.rpartition(" ")]}


def printed(machine):
    status, output = machine.run("--prometheus")
    assert status == 0
    return samples(output)


def written(machine):
    file = machine.root / "mana_ib.prom"
    assert machine.run("--prometheus", f"--textfile={file}") == (0, "")
    assert file.stat().st_mode & 0o777 == 0o644 and not list(machine.root.glob("*.tmp"))
    return samples(file.read_text())


def test_our_counters_stay_without_the_firmware(machine):
    output = machine.run("--prometheus")[1]
    assert "lifespan" not in output
    assert '# TYPE mana_ib_current_rate gauge\nmana_ib_current_rate{device="mana_0"} 5\n' in output
    assert 'mana_ib_firmware_up{device="mana_0"} 1\n' in output

    (machine.port / "hw_counters/tx_bytes").mkdir()
    output = machine.run("--prometheus")[1]
    assert 'mana_ib_sw_failed_qps_total{device="mana_0"} 5\n' in output
    assert 'mana_ib_firmware_up{device="mana_0"} 0\n' in output and "requester" not in output

    machine.remove(machine.function)
    assert printed(machine).items() >= {"devices": 0,
                                        'problem{code="no_adapter",verdict="no"}': 1}.items()


def test_health_connections_and_memory(machine):
    Nfs(machine, '/mnt/"a\\040b"').qp.update(WAITING)
    nvme(machine)
    machine.connect("nvme_rdma", "192.0.2.2:4420")
    mount = r'consumer="nfs-client",name="/mnt/\"a\\040b\""'
    assert printed(machine).items() >= {
        "healthy": 0,
        f'storage_up{{{mount},transport="rdma"}}': 0,
        f'storage_problem{{{mount},code="connection_stuck"}}': 1,
        'storage_up{consumer="nvme-host",name="nvme0",transport="rdma"}': 1,
        'connections{consumer="nvme-host"}': 2, 'connections_stuck{consumer="nvme-host"}': 0,
        'connections{consumer="nfs-client"}': 1, 'connections_stuck{consumer="nfs-client"}': 1,
        'connections{consumer="iser-target"}': 0,
        'port_up{interface="eth0"}': 1, 'mrs{interface="eth0"}': 404,
        'max_mrs{interface="eth0"}': 131584, 'fast_mr_pages{interface="eth0"}': 4096}.items()


def test_labels_and_the_count_of_removals_outlive_the_device(machine):
    def seen():
        found = written(machine)
        return (found["removals_total"], found["removals_pending"],
                found['port_up{interface="eth0"}'])

    def replace(address, name):
        function = machine.add_adapter(address, name)
        (function / "net/enP1s1/master").symlink_to("../eth0")
        return function

    assert seen() == (0, 0, 1)
    device = machine.device.rename(machine.device.with_name("rocep1s0"))
    assert seen() == (0, 0, 1)
    machine.write(device / "firmware/removing", 1)
    assert seen() == (1, 1, 0)
    # Moved, since unlike sysfs a disk would use the inode of a deleted directory again
    machine.function.rename(machine.root / "first")
    assert seen() == seen() == (1, 0, 0)
    second = replace("7871:00:00.0", "mana_1")
    assert seen() == (1, 0, 1)
    second.rename(machine.root / "second")
    replace("7871:00:00.0", "mana_1")
    assert seen() == (2, 0, 1)

    machine.write("proc/sys/kernel/random/boot_id", "second")
    assert seen() == (0, 0, 1)
    machine.write("mana_ib.prom", "# mana-ib-check remembers [")
    assert seen() == (0, 0, 1)


def test_file_that_cannot_be_written(machine):
    (machine.root / "a.prom").mkdir()
    for path in ("nowhere/a.prom", "a.prom"):
        assert machine.run("--prometheus", f"--textfile={machine.root / path}") == (3, "")
    assert not list(machine.root.glob("*.tmp"))
