# SPDX-License-Identifier: GPL-2.0
import pytest

from manalab import console


@pytest.mark.parametrize("text", [
    "WARNING: kernel/softirq.c:453 at __local_bh_enable_ip+0x1/0x2",
    "WARNING: possible circular locking dependency detected",
    "BUG: kernel NULL pointer dereference, address: 0000000000000008",
    "BUG kmalloc-64 (Tainted: G O): Poison overwritten",
    "kernel BUG at lib/list_debug.c:35!",
    "Oops: general protection fault, probably for non-canonical address",
    "Kernel panic - not syncing: Attempted to kill init!",
    "INFO: task rmmod:311 blocked for more than 120 seconds.",
    "rcu: INFO: rcu_preempt self-detected stall on CPU",
    "UBSAN: shift-out-of-bounds in ring.c:10:2",
    "kmemleak: 3 new suspected memory leaks (see /sys/kernel/debug/kmemleak)",
])
def test_a_fault_is_reported_without_its_time_stamp(text):
    assert console.complaint(["[    1.0] fine", f"[   12.345678] {text}\r"]) == text


@pytest.mark.parametrize("text", [
    "mana_ib: loading out-of-tree module taints kernel.",
    "DMA-API: debugging enabled by kernel config",
    "printk: DEBUG: on",
])
def test_an_ordinary_message_is_no_fault(text):
    assert console.complaint([text]) is None


def test_only_the_taints_of_faults_count():
    out_of_tree_and_unsigned = 1 << 12 | 1 << 13
    assert console.bad_taint(out_of_tree_and_unsigned) is None
    assert console.bad_taint(out_of_tree_and_unsigned | 1 << 9) == "a warning"
