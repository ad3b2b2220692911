# SPDX-License-Identifier: GPL-2.0
"""Faults under verified I/O. Each function causes one, and returns when I/O flows again.

The lab fails any test that leaves a kernel warning or a model violation. A work request
that is never completed hangs its consumer's drain, and so the test.
"""

import contextlib
import re
import time
from collections.abc import Iterator

from manalab import Guest
from manalab.consumers import Consumer, Iser
from storage import FUNCTION, VerifiedIo, assert_unbinds_without_a_trace, await_true, rc_qps, rescan

# Working firmware never makes the driver wait out a command, so only the margin is left.
TEARDOWN_SECONDS = 5
# mana.ko waits over two minutes for any frame that is queued to the stopped adapter.
RESET_TIMEOUT = 300
TRACING = "/sys/kernel/tracing"


class Scene:
    """Consumers under I/O, and a clock that their initiator's calls of rdma_disconnect() stop."""

    def __init__(self, *consumers: Consumer, pause: float = 0) -> None:
        self.consumers = consumers
        self.initiator = consumers[0].initiator
        self.target = consumers[0].target
        self.guests = (self.initiator, self.target)
        self.seconds: dict[str, list[float]] = {}
        for consumer in consumers:
            consumer.serve()
            consumer.connect()
        self._trace = self.initiator.start(f"""
            echo 20 >/proc/sys/kernel/hung_task_check_interval_secs
            [[ -e {TRACING}/trace ]] || mount -t tracefs trace {TRACING}
            echo 1 >{TRACING}/events/rdma_cma/cm_disconnect/enable
            : >{TRACING}/trace
            echo tracing
            exec cat {TRACING}/trace_pipe
        """)
        self._trace.expect("tracing")
        self.loads = {consumer: VerifiedIo(consumer, pause) for consumer in consumers}
        self._seen = 0
        assert not self.disconnected()

    def disconnected(self) -> bool:
        return "cm_disconnect" in self._trace.output[self._seen:]

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.seconds.setdefault(name, []).append(round(time.monotonic() - start, 1))

    def advance(self, rounds: int = 8) -> None:
        for load in self.loads.values():
            load.advance(rounds)

    def await_notice(self) -> None:
        with self.timing("notice"):
            await_true(self.initiator, self.disconnected, "the consumer to notice", 120)

    def await_recovery(self) -> None:
        with self.timing("recover"):
            self.advance()
        self._seen = len(self._trace.output)

    def finish(self) -> None:
        for load in self.loads.values():
            load.finish()
        self._trace.stop()

    def close(self) -> None:
        self.finish()
        for consumer in self.consumers:
            consumer.disconnect()
            consumer.stop()
        for guest in self.guests:
            await_true(guest, lambda: not rc_qps(guest), f"the {guest.name}'s QPs to go")
            assert_unbinds_without_a_trace(guest, TEARDOWN_SECONDS)


def _await_count(scene: Scene, guest: Guest, counter: str) -> None:
    before = guest.model.counters()[counter]
    await_true(guest, lambda: guest.model.counters()[counter] > before, counter)
    scene.advance(24)


@contextlib.contextmanager
def _excusing_isers_headers(scene: Scene) -> Iterator[None]:
    """iSER unmaps a request's header on the reply, whether or not its SEND has completed.

    If the ACK was lost, the adapter reads the header again to retransmit it. So a stray
    read fails nothing here, if one of iSER's own requests has failed of it.
    """
    guest = scene.initiator
    if not any(isinstance(consumer, Iser) for consumer in scene.consumers):
        yield
        return

    def failures() -> int:
        return len(re.findall(r"iser_err_comp: (?:command|control) failure.* vend_err 0x209",
                              (guest.share / "dmesg.log").read_text()))

    before = failures()
    with guest.provoking_violations():
        yield
        # The ACK of a later request covers all before it.
        scene.await_recovery()
        strays = guest.model.take_violations()
    assert all(re.fullmatch("stray-dma: .* for reading", stray) for stray in strays), strays
    await_true(guest, lambda: failures() == before + len(strays), f"iSER to own up to {strays}")
    if strays:
        print(f"iSER had unmapped {len(strays)} headers too early")
        scene.await_recovery()


def loss_duplicates_and_reordering(scene: Scene) -> None:
    with _excusing_isers_headers(scene):
        for guest in scene.guests:
            guest.model.set(loss=5, duplicate=1, reorder=1)
        _await_count(scene, scene.initiator, "retransmitted_packets")
        for guest in scene.guests:
            guest.model.set(loss=0, duplicate=0, reorder=0)


def throttled_events(scene: Scene) -> None:
    for guest in scene.guests:
        guest.model.set(throttle=30)
    for guest in scene.guests:
        _await_count(scene, guest, "throttle_eqes")
    for guest in scene.guests:
        guest.model.set(throttle=0)
    assert not scene.disconnected()


def fatal_qp_event_on_either_end(scene: Scene) -> None:
    for guest in scene.guests:
        guest.model.command("qp-fatal rc")
        scene.await_notice()
        scene.await_recovery()


def error_cqe_on_each_hardware_queue(scene: Scene) -> None:
    for ring in ("sq", "response_sq", "mmq", "read_rq", "rq"):
        print(f"error on {ring}")
        scene.initiator.model.command(f"qp-error rc {ring}")
        scene.await_notice()
        scene.await_recovery()


def link_down(scene: Scene) -> None:
    scene.initiator.set_link(False)
    scene.await_notice()
    scene.initiator.set_link(True)
    scene.await_recovery()


def unbinding(scene: Scene) -> None:
    with scene.timing("removal"):
        scene.initiator.run("adapter unbind")
    assert scene.initiator.model.objects() == scene.initiator.ethernet_objects
    scene.initiator.run("adapter bind; wait-rdma")
    scene.await_recovery()


def suspension_for_service(scene: Scene) -> None:
    guest = scene.initiator
    with scene.timing("removal"):
        guest.model.command("event suspend")
        await_true(guest, lambda: not guest.model.objects()["adapter"], "the suspension")
    guest.model.command("event resume")
    guest.run("until [[ -d /sys/class/infiniband/$RDMA_DEV ]]; do sleep 0.1; done; wait-rdma",
              timeout=RESET_TIMEOUT)
    scene.await_recovery()


def reset_request(scene: Scene) -> None:
    guest = scene.initiator
    index = guest.output("rdma dev show $RDMA_DEV").partition(":")[0]
    # The RDMA device itself stays registered until the reset is over.
    with scene.timing("removal"):
        guest.model.command("event reset")
        guest.run("while compgen -G '/sys/bus/auxiliary/devices/mana.rdma.*'; do sleep 0.1; done",
                  timeout=TEARDOWN_SECONDS)
    guest.run(f"until rdma dev show $RDMA_DEV | grep -v '^{index}:'; do sleep 0.2; done; wait-rdma",
              timeout=RESET_TIMEOUT)
    scene.await_recovery()


def pci_removal(scene: Scene) -> None:
    with scene.timing("removal"):
        scene.initiator.run(f"echo 1 >{FUNCTION}/remove")
    assert not any(scene.initiator.model.objects().values())
    rescan(scene.initiator)
    scene.await_recovery()


def _mount_lasting_store(consumer: Consumer) -> str:
    return f"""
        modprobe loop
        mkdir -p {consumer.store}
        mount -o loop,sync /lab/files/{consumer.name}.store {consumer.store}
    """


def make_lasting_store(consumer: Consumer) -> None:
    """Before the scene, if its target is to lose power: only the share outlasts a guest."""
    consumer.target.run(f"mkfs.ext4 -qF /lab/files/{consumer.name}.store 24M\n"
                        + _mount_lasting_store(consumer))


def target_losing_power(scene: Scene) -> None:
    scene.target.kill()
    scene.await_notice()
    scene.target.restart()
    for consumer in scene.consumers:
        scene.target.run(_mount_lasting_store(consumer))
        consumer.serve()
    scene.await_recovery()


OF_CONNECTIONS = (loss_duplicates_and_reordering, throttled_events, fatal_qp_event_on_either_end,
                  error_cqe_on_each_hardware_queue, link_down)
ALL = (*OF_CONNECTIONS, unbinding, suspension_for_service, reset_request, pci_removal,
       target_losing_power)
