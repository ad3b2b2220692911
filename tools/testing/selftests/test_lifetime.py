# SPDX-License-Identifier: GPL-2.0
"""What one event in a device's life must not do to the next."""

import re

import pytest

from faults import RESET_TIMEOUT, TRACING
from manalab.consumers import Iser, Nfs, Nvme
from servicing import REMOVALS, await_return, kernel_log, load_module, renewal, retire
from storage import SCRIPTS, VerifiedIo, await_true, connected, round_trip, serving

pytestmark = pytest.mark.lab(kernel="6.17", azure=True)

MOUNT_TRACING = f"[[ -e {TRACING}/trace ]] || mount -t tracefs trace {TRACING}"


def undergo(guest, removal):
    with REMOVALS[removal](guest):
        pass
    await_return(guest)


@pytest.mark.parametrize("first", ["sleep", pytest.param("reset", marks=pytest.mark.full)])
def test_servicing_is_obeyed_after_a_restart(pair, first):
    """The mana.ko of Linux 6.17 sets a flag for each, never clears it, and then drops events."""
    guest = pair.client
    undergo(guest, first)
    guest.model.command("event suspend")
    await_true(guest, lambda: not guest.model.objects()["adapter"], "the suspension", 20)
    guest.model.command("event resume")
    await_return(guest)


@pytest.mark.full
def test_after_a_restart_silent_firmware_is_not_taken_for_a_reset(pair):
    guest, mount = pair.client, Nfs(pair.client, pair.server)
    # mana.ko asks for the timeout when it resumes.
    guest.model.set(timeout_ms=2000)
    undergo(guest, "sleep")
    mount.serve()
    mount.connect()
    guest.model.command("firmware dead-but-ethernet")
    guest.run("rmmod mana_ib", timeout=20)
    retire(pair)


@pytest.mark.full
@pytest.mark.lab(iommu=True)
def test_the_module_can_be_unloaded_during_a_reset(pair):
    guest = pair.client
    with connected(Nfs(guest, pair.server)) as mount:
        load = VerifiedIo(mount, pause=0.2)
        guest.model.set(dma_after_notice=1)
        guest.model.command("event reset")
        await_true(guest, lambda: "reset cycle start" in kernel_log(guest), "the reset")
        unloading = guest.start("sleep 2; rmmod mana_ib")
        await_true(guest, lambda: "reset cycle completed" in kernel_log(guest), "the reset's end",
                   RESET_TIMEOUT)
        unloading.wait(timeout=15)
        guest.run("modprobe mana_ib")
        await_return(guest)
        load.advance()
        load.finish()
    assert "leaking" not in kernel_log(guest)
    retire(pair)


@pytest.mark.full
def test_the_tracepoint_follows_the_device_through_a_reset(pair):
    guest, event = pair.client, f"{TRACING}/events/mana_ib/mana_ib_dev_state"
    guest.run(f"{MOUNT_TRACING}; : >{TRACING}/trace; echo 1 >{event}/enable")
    undergo(guest, "reset")
    trace = guest.output(f"echo 0 >{event}/enable; grep -v '^#' {TRACING}/trace")
    assert re.search("DRAINING.*WAIT_RESET.*UNPLUGGED", trace, re.S), trace
    assert "LIVE" in trace.partition("WAIT_RESET")[2], trace


def test_an_ejected_function_is_freed_at_once(pair):
    """While its pci_dev lives, pci-hyperv gives the next VF another domain, and so other names."""
    guest, event = pair.client, f"{TRACING}/events/kprobes/freed"
    guest.run(f"""
        {MOUNT_TRACING}
        echo p:freed pci_release_dev >{TRACING}/kprobe_events
        : >{TRACING}/trace
        echo 1 >{event}/enable
    """)
    with REMOVALS["pci"](guest):
        guest.run(f"until grep freed: {TRACING}/trace; do sleep 0.2; done", timeout=10)
    guest.run(f"echo 0 >{event}/enable; : >{TRACING}/kprobe_events")
    await_return(guest)


@pytest.mark.parametrize("kernel", [
    "6.17", pytest.param("lts", marks=[pytest.mark.full, pytest.mark.lab(kernel="lts")])])
def test_a_port_query_logs_nothing_and_asks_the_firmware_nothing(pair, kernel):
    guest = pair.client
    log = guest.output("dmesg")
    guest.model.command("commands clear")
    assert guest.output("cat /sys/class/infiniband/$RDMA_DEV/ports/1/rate") == "100 Gb/sec (4X EDR)"
    guest.run("rdma link show")
    assert guest.model.command("commands")["commands"] == []
    assert guest.output("dmesg") == log


@pytest.mark.full
@pytest.mark.parametrize("reuse", ["at_once", "late"])
def test_a_killed_connect_does_not_hold_up_the_next(pair, reuse, record_property):
    """The peer remembers the QP number of the first, and takes a second use for a stale request."""
    guest = pair.client
    guest.model.set(id_reuse=reuse)
    with serving(Nvme(guest, pair.server)) as disk:
        options = (f"transport=rdma,traddr=$PEER,trsvcid=4420,nqn={disk.NQN},nr_io_queues=2,"
                   "queue_size=32")
        seconds = guest.output(f"modprobe nvme_rdma; {SCRIPTS}/killed_connects.py {options} 30",
                               timeout=400)
    record_property("seconds", worst := max(map(float, seconds.split())))
    assert worst < 10
    assert "failed (-512)" in kernel_log(guest), "no kill came while a connect waited for its peer"
    retire(pair)


def start_connects_to_a_silent_peer(guest, disk, first_port):
    """Returns NVMe's. The requests of iSER's are spread over the period of their repetition."""
    guest.model.set(loss=100)
    guest.run(f"""
        for port in {{{first_port}..{first_port + 3}}}; do
            node="iscsiadm -m node -T iqn.2003-01.com.example:silent -p $PEER:$port"
            $node -o new -I iser
            $node -o update -n 'node.conn[0].timeo.login_timeout' -v 60
            $node --login &>/dev/null &
            sleep 0.5
        done
        until rdma resource show cm_id | grep "CONNECT.*:$port "; do sleep 0.1; done
    """)
    connect = guest.start(disk.connect_command)
    # By then each has been repeated, so the driver may take any for one that will get no answer.
    guest.run("until rdma resource show cm_id | grep 'CONNECT.*:4420 '; do sleep 0.1; done\n"
              "sleep 10")
    return connect


@pytest.mark.full
@pytest.mark.parametrize("removal", ["suspension", "reset"])
def test_connects_that_a_removal_overtakes_end_and_touch_no_freed_memory(pair, removal):
    """The core drops its reference to an id before it reports that id's failed send.

    iSER's handler of the removal has the id freed, so a report that waits for that handler wakes
    on freed memory, which the lab poisons. Slow firmware makes the handler last.
    """
    guest, disk = pair.client, Nvme(pair.client, pair.server)
    disk.serve()
    Iser(guest, pair.server).start_daemon()
    guest.run("modprobe nvme_rdma")

    for first_port in (3300, 3310):
        connect = start_connects_to_a_silent_peer(guest, disk, first_port)
        guest.model.set(command_us=600000 if removal == "suspension" else 0)
        hurry = guest.start("sleep 15; model set command_us=0")
        undergo(guest, removal)
        hurry.wait()
        assert connect.wait(timeout=20, check=False).status

    guest.model.set(loss=0)
    disk.connect()
    round_trip(disk)
    assert "held up" not in kernel_log(guest)
    retire(pair)


@pytest.mark.parametrize("kernel", ["6.17", *(
    pytest.param(kernel, marks=[pytest.mark.full, pytest.mark.lab(kernel=kernel)])
    for kernel in ("lts", "stock"))])
def test_an_iser_command_that_meets_the_targets_disconnect_is_retried(pair, kernel):
    """ib_iser refuses commands for good before it stops its queue. Hold it between the two."""
    guest, disk = pair.client, Iser(pair.client, pair.server)
    disk.serve()
    disk.connect()
    load_module(guest, "stall", "stall", "function=iscsi_suspend_queue")
    # No read waits for an earlier one, which the target may never answer.
    readers = [guest.start(f"""
        taskset -p -c {cpu} $$
        until [[ -e /run/enough ]]; do
            dd if={disk.path} of=/dev/null iflag=direct bs=4k count=1 status=none || echo FAILED &
            echo submitted
            sleep 0.25
        done
        wait
    """) for cpu in (0, 1)]
    for reader in readers:
        reader.expect("submitted")

    disk.drop_sessions()
    await_true(guest, lambda: "stalling in" in kernel_log(guest), "the disconnection")
    guest.run("sleep 2; : >/run/enough")
    for reader in readers:
        reader.wait()
        assert "FAILED" not in reader.output
    retire(pair)


@pytest.mark.parametrize("kernel", [
    pytest.param(kernel, marks=[pytest.mark.full, pytest.mark.lab(kernel=kernel)])
    for kernel in ("lts", "6.17", "stock")])
def test_nfs_frees_a_connection_that_is_rejected_once_established(pair, kernel):
    """A server rejects a connection that it closes before it has the client's "ready to use"."""
    client, server = pair.client, pair.server
    connected_qp = "rdma resource show qp | grep 'type RC state RTS'"
    rejects = "cat /sys/class/infiniband/$RDMA_DEV/ports/1/cm_tx_msgs/rej"
    with connected(Nfs(client, server)) as mount:
        load = VerifiedIo(mount, pause=0.2)
        with renewal(server):
            client.run(f"while {connected_qp}; do sleep 0.1; done")
            client.model.set(delay=100, delay_us=6000000)
        client.run(f"until {connected_qp}; do sleep 0.1; done")
        before = server.output(rejects)
        server.model.command("qp-fatal rc")
        await_true(server, lambda: server.output(rejects) != before, "the reject", 5)
        client.model.set(delay=0)

        load.advance(timeout=45)
        load.finish()
        # Each connection has a PD of its own, and any that is left would hold every removal up.
        await_true(client, lambda: client.output("rdma resource show pd").count("[rpcrdma]") == 1,
                   "the client to free its old connections", 20)
    retire(pair)


@pytest.mark.parametrize("kernel", [
    pytest.param(kernel, marks=[pytest.mark.full, pytest.mark.lab(kernel=kernel)])
    for kernel in ("6.17", "stock")])
def test_nfs_outlives_an_unanswered_disconnection_with_slow_firmware(pair, kernel):
    """The client frees its id in the timeout's handler, which must end before the time-wait."""
    guest = pair.client
    with connected(Nfs(guest, pair.server)) as mount:
        guest.model.set(loss=100, command_us=400000)
        recovery = guest.start("sleep 25; model set command_us=0,loss=0")
        with REMOVALS["suspension"](guest):
            pass
        recovery.wait()
        await_return(guest)
        round_trip(mount)
    retire(pair)


@pytest.mark.full
def test_nfs_outlives_an_unanswered_disconnection_during_a_reset(pair):
    """As above, but the firmware is silent, and other destroy verbs wait for the reset."""
    guest = pair.client
    with connected(Nfs(guest, pair.server)) as mount:
        guest.model.set(loss=100)
        guest.model.command("qp-fatal rc")
        # The client frees its MRs after it has sent the request. The PD has one of its own.
        await_true(guest, lambda: guest.output("rdma resource show mr").count("[rpcrdma]") < 2,
                   "the client to disconnect", 20)
        with REMOVALS["reset"](guest):
            guest.model.set(loss=0)
        await_return(guest)
        round_trip(mount)
    retire(pair)


@pytest.mark.parametrize("kernel", [
    pytest.param(kernel, marks=[pytest.mark.full, pytest.mark.lab(kernel=kernel)])
    for kernel in ("lts", "6.17", "stock")])
def test_the_iser_target_frees_a_connection_whose_ready_to_use_is_lost(pair, kernel):
    """ucmatose stands for an initiator that gives up before its login."""
    client, server = pair.client, pair.server
    await_connected_qp = "until rdma resource show qp | grep 'type RC state RTS'; do :; done"
    Iser(client, server).serve()

    server.model.set(delay=100, delay_us=3000000)
    client.run(f"ucmatose -s {server.address} -p 3260 -C 0 &>/dev/null & echo $! >/run/initiator")
    server.run(await_connected_qp)
    client.model.set(loss=100)
    client.run(f"{await_connected_qp}; sleep 0.5; model set loss=0; kill $(</run/initiator)")
    server.model.set(delay=0)

    await_true(server, lambda: "[ib_isert]" not in server.output("rdma resource show pd"),
               "the target to free the connection", 40)
    assert server.output("cat /sys/class/infiniband/$RDMA_DEV/ports/1/cm_rx_msgs/rtu") == "0"
    retire(pair)


@pytest.mark.parametrize("kernel", [
    pytest.param(kernel, marks=[pytest.mark.full, pytest.mark.lab(kernel=kernel)])
    for kernel in ("lts", "6.17", "stock")])
def test_the_iser_target_ends_a_logout_whose_response_is_not_acknowledged(pair, kernel):
    """If that SEND is flushed, the target warns, and frees the command twice."""
    server = pair.server
    with serving(Iser(pair.client, server)) as disk:
        disk.connect()
        round_trip(disk)
        server.model.command("qp-stall rc acks")
        disk.disconnect()
        await_true(server, lambda: "[ib_isert]" not in server.output("rdma resource show pd"),
                   "the target to free the connection", 10)
