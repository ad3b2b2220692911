# SPDX-License-Identifier: GPL-2.0
"""What the tests run: every case and probe of ../module, under the names of the report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .trace import Cqe

TESTS = {
    "connect": "port_reaches_itself",
    "send": "send_delivers_every_size",
    "write": "write_places_every_size_without_a_receive",
    "read": "read_fetches_every_size_and_reports_it",
    "read_depth": "reads_beyond_the_negotiated_number_wait_their_turn",
    "immediate": "immediate_data_arrives_with_send_and_write",
    "scatter_gather": "every_number_of_sges_gathers_and_scatters",
    "psn_wrap": "traffic_crosses_the_psn_wrap",
    "datagram": "datagram_arrives_behind_its_ipv4_header",
    "register": "key_and_address_are_read_when_registration_is_posted",
    "register_pages": "scattered_4k_pages_map_at_any_offset",
    "register_rights": "registration_grants_only_the_rights_posted",
    "register_order": "registration_takes_effect_before_the_next_request",
    "local_invalidate": "local_invalidation_ends_the_peers_access",
    "remote_invalidate": "remote_invalidation_reports_the_key_and_ends_access",
    "invalidate_order": "unfenced_invalidation_spares_a_retransmitted_send",
    "key_reuse": "invalidation_then_registration_keep_their_order",
    "completion_order": "completions_wait_for_an_earlier_send",
    "fence": "fence_holds_a_send_until_reads_have_landed",
    "arm": "arming_again_and_again_loses_no_event",
    "flush": "posts_in_error_flush_last_and_wake_the_cq",
    "flush_stops_dma": "flushed_buffers_are_left_alone",
    "drain": "drain_works_in_every_polling_context",
    "reset": "reset_qp_works_like_a_new_one",
}

PEER_CLIENT = "peer_connects"
PEER_LISTENER = "peer_listens"

REPORT_IT = ("Do not trust this adapter with data. Take this report to the issue tracker of "
             "wherever you got the driver.")

# The request that fails in probes.c has three packets.
FAILED_PSNS = {0x1000: "first", 0x1001: "middle", 0x1002: "last"}


@dataclass(frozen=True)
class Probe:
    """`expected` is what the device model does by default."""

    case: str
    expected: str
    otherwise: str  # what any other finding means
    of_cqes: Callable[[list[Cqe]], str | None] | None = None  # without it, the case's note
    vital: bool = False


def _of(cqes: list[Cqe], kind: str) -> list[Cqe]:
    return [cqe for cqe in cqes if cqe.type == kind]


def _any(cqes: list[Cqe]) -> str:
    return "written" if cqes else "none"


def _error_count(cqes: list[Cqe]) -> str:
    return {0: "none", 1: "one"}.get(len(_of(cqes, "ERROR")), "several")


def _error_psn(cqes: list[Cqe]) -> str | None:
    causes = [cqe for cqe in _of(cqes, "ERROR") if cqe.error != "NOT_EMPTY"]
    return FAILED_PSNS.get(causes[0].seq, "outside") if causes else None


def _unsignaled_datagram(cqes: list[Cqe]) -> str | None:
    return {0: None, 1: "none"}.get(sum(cqe.send_side for cqe in _of(cqes, "UD")), "written")


_HARMLESS = "The driver allows for this."
_SMALL_CQS = "Completions stay right, but a CQ sized for signaled requests alone can overflow."

PROBES = {
    "remote_use_of_dma_key": Probe(
        "remote_use_of_dma_key", "refused",
        "A peer that guesses the kernel's local key can write to this machine's memory.",
        vital=True),
    "late_arm": Probe(
        "late_arm", "answered",
        "An arm for an acknowledged packet gives no CQE, so completions will be lost.", vital=True),
    "invalidating_a_free_mr": Probe(
        "invalidating_a_free_mr", "succeeds",
        "A consumer that invalidates a key twice loses its connection."),
    "invalidating_by_another_tag": Probe(
        "invalidating_by_another_tag", "fails",
        "That is better for Lustre, which can then recover from a failed connection."),
    "registering_a_valid_mr": Probe(
        "registering_a_valid_mr", "fails",
        "A consumer that forgets to invalidate a key is not told."),
    "qp_access_flags": Probe(
        "qp_access_flags", "enforced", "Only the rights of a key limit what a peer can do."),
    "qp_number_reuse": Probe("qp_number_reuse", "at_once", _HARMLESS),
    "short_ack_timeout": Probe(
        "short_ack_timeout", "lengthened", "A silent peer is given up as early as was asked."),
    "local_fault": Probe("local_fault", "waits", _HARMLESS),
    "fatal_event": Probe("fatal_event", "raised", "A failure shows only when its CQ is polled."),
    "error_cqes": Probe(
        "cqes_of_a_failure", "one",
        "The driver allows for this. With none, a failed request is reported as flushed.",
        _error_count),
    "error_psn": Probe(
        "cqes_of_a_failure", "first",
        "The driver allows for this. If it is outside, an earlier request may take the blame.",
        _error_psn),
    "cqe_on_stop": Probe(
        "cqes_of_a_stop", "written", _HARMLESS, lambda cqes: _any(_of(cqes, "ERROR"))),
    "cqe_for_unsignaled_registration": Probe(
        "cqes_of_an_unsignaled_registration", "none", _SMALL_CQS,
        lambda cqes: _any(_of(cqes, "MM"))),
    "cqe_for_unsignaled_datagram": Probe(
        "cqes_of_two_datagrams", "none", _SMALL_CQS, _unsignaled_datagram),
    "registration_behind_a_send": Probe(
        "cqes_behind_a_stuck_send", "overtakes", _HARMLESS,
        lambda cqes: "overtakes" if _of(cqes, "MM") else "waits"),
    "cqe_for_a_nak": Probe(
        "cqes_behind_a_stuck_send", "none", _HARMLESS, lambda cqes: _any(_of(cqes, "ARMED"))),
    "cqe_short_of_the_arm": Probe(
        "cqes_short_of_the_arm", "none", _HARMLESS,
        lambda cqes: _any([cqe for cqe in _of(cqes, "ARMED") if cqe.is_ack])),
}
