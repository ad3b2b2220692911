# SPDX-License-Identifier: GPL-2.0
"""One fault at a time under verified I/O, behind the IOMMU, so that stray DMA shows.

The lab fails any test that leaves a kernel warning or a model violation. A work request
that is never completed hangs its consumer's drain, and so the test.
"""

import contextlib
import time

import pytest

from manalab.consumers import Iser, Nfs, Nvme
from storage import (BIND, FUNCTION, UNBIND, VerifiedIo, assert_unbinds_without_a_trace,
                     await_true, rc_qps, rescan, round_trip)

pytestmark = [pytest.mark.full, pytest.mark.lab(iommu=True)]

# Working firmware never makes the driver wait out a command, so only the margin is left.
TEARDOWN_SECONDS = 5
TRACING = "/sys/kernel/debug/tracing"


class Scene:
    """A consumer under I/O, and a clock that its initiator's calls of rdma_disconnect() stop."""

    def __init__(self, consumer):
        self.consumer = consumer
        self.initiator = consumer.initiator
        self.target = consumer.target
        self.seconds = {}
        consumer.serve()
        consumer.connect()
        self._trace = self.initiator.start(f"""
            echo 20 >/proc/sys/kernel/hung_task_check_interval_secs
            echo 1 >{TRACING}/events/rdma_cma/cm_disconnect/enable
            : >{TRACING}/trace
            echo tracing
            exec cat {TRACING}/trace_pipe
        """)
        self._trace.expect("tracing")
        self.io = VerifiedIo(consumer)
        self._seen = 0
        assert not self.disconnected()

    def disconnected(self):
        return "cm_disconnect" in self._trace.output[self._seen:]

    @contextlib.contextmanager
    def timing(self, name):
        start = time.monotonic()
        yield
        self.seconds.setdefault(name, []).append(round(time.monotonic() - start, 1))

    def await_notice(self):
        with self.timing("notice"):
            await_true(self.initiator, self.disconnected, "the consumer to notice", 120)

    def await_recovery(self):
        with self.timing("recover"):
            self.io.advance()
        self._seen = len(self._trace.output)

    def await_recovery_from_removal(self):
        if not isinstance(self.consumer, Nvme):
            self.await_recovery()
            return
        # NVMe deletes a controller with its device, and fails the I/O.
        assert self.io.failed
        self.io.finish(errors=True)
        self.io = None
        self.consumer.connect()
        round_trip(self.consumer)

    def close(self):
        if self.io:
            self.io.finish()
        self._trace.stop()
        self.consumer.disconnect()
        self.consumer.stop()
        for guest in (self.initiator, self.target):
            await_true(guest, lambda: not rc_qps(guest), f"the {guest.name}'s QPs to go")
            assert_unbinds_without_a_trace(guest, TEARDOWN_SECONDS)


@pytest.fixture(params=[Nfs, Iser, Nvme])
def consumer(request, pair):
    return request.param(pair.client, pair.server)


@pytest.fixture
def under_io(consumer, record_property):
    @contextlib.contextmanager
    def play():
        scene = Scene(consumer)
        yield scene
        scene.close()
        record_property("seconds", scene.seconds)
    return play


def test_io_survives_loss_duplicates_and_reordering(pair, under_io):
    with under_io() as scene:
        before = pair.client.model.counters()["retransmitted_packets"]
        for guest in pair.guests:
            guest.model.set(loss=5, duplicate=1, reorder=1)
        scene.io.advance(24)
        for guest in pair.guests:
            guest.model.set(loss=0, duplicate=0, reorder=0)
        assert pair.client.model.counters()["retransmitted_packets"] > before


def test_io_survives_throttled_events(pair, under_io):
    with under_io() as scene:
        before = [guest.model.counters()["throttle_eqes"] for guest in pair.guests]
        for guest in pair.guests:
            guest.model.set(throttle=30)
        scene.io.advance(40)
        for guest, count in zip(pair.guests, before):
            guest.model.set(throttle=0)
            assert guest.model.counters()["throttle_eqes"] > count
        assert not scene.disconnected()


def test_io_resumes_after_a_fatal_qp_event_on_either_end(under_io):
    with under_io() as scene:
        for guest in (scene.initiator, scene.target):
            guest.model.command("qp-fatal rc")
            scene.await_notice()
            scene.await_recovery()


def test_io_resumes_after_an_error_cqe_on_each_hardware_queue(under_io):
    with under_io() as scene:
        for ring in ("sq", "response_sq", "mmq", "read_rq", "rq"):
            print(f"error on {ring}")
            scene.initiator.model.command(f"qp-error rc {ring}")
            scene.await_notice()
            scene.await_recovery()


def test_io_resumes_when_the_link_returns(under_io):
    with under_io() as scene:
        scene.initiator.set_link(False)
        scene.await_notice()
        scene.initiator.set_link(True)
        scene.await_recovery()


def test_io_resumes_after_the_driver_is_unbound(under_io):
    with under_io() as scene:
        with scene.timing("removal"):
            scene.initiator.run(UNBIND)
        assert scene.initiator.model.objects() == scene.initiator.ethernet_objects
        scene.initiator.run(f"{BIND}; wait-rdma")
        scene.await_recovery_from_removal()


def await_device(guest, present):
    negation = "" if present else "!"
    guest.run(f"until [[ {negation} -d /sys/class/infiniband/$RDMA_DEV ]]; do sleep 0.1; done")


def test_io_resumes_after_suspension_for_service(under_io):
    with under_io() as scene:
        guest = scene.initiator
        with scene.timing("removal"):
            guest.model.command("event suspend")
            await_true(guest, lambda: not guest.model.objects()["adapter"], "the suspension")
        guest.model.command("event resume")
        await_device(guest, True)
        guest.run("wait-rdma")
        scene.await_recovery_from_removal()


def test_io_resumes_after_a_reset_request(under_io):
    with under_io() as scene:
        with scene.timing("removal"):
            scene.initiator.model.command("event reset")
            await_device(scene.initiator, False)
        await_device(scene.initiator, True)
        scene.initiator.run("wait-rdma")
        scene.await_recovery_from_removal()


def test_io_resumes_after_pci_removal(under_io):
    with under_io() as scene:
        with scene.timing("removal"):
            scene.initiator.run(f"echo 1 >{FUNCTION}/remove")
        assert not any(scene.initiator.model.objects().values())
        rescan(scene.initiator)
        scene.await_recovery_from_removal()


def test_io_resumes_after_the_target_loses_power(consumer, under_io):
    # Only the share outlasts the guest.
    target = consumer.target
    mount = f"mkdir -p {consumer.store}; mount -o loop,sync /lab/files/store {consumer.store}"
    target.run(f"modprobe loop; mkfs.ext4 -qF /lab/files/store 24M; {mount}")
    with under_io() as scene:
        target.kill()
        scene.await_notice()
        target.restart()
        # The NVMe target fails a read of which the page cache holds only a part.
        target.run(f"modprobe loop; {mount}; cat {consumer.backing} >/dev/null")
        consumer.serve()
        scene.await_recovery()
