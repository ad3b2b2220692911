# SPDX-License-Identifier: GPL-2.0
"""A reset by a mana.ko that has only "in_service" to tell of it, as some distributions' has."""

import re

import pytest

from faults import TRACING
from servicing import Site, await_return, reset

pytestmark = [pytest.mark.full,
              pytest.mark.lab(kernel="backported-reset", azure=True, systemd=True, iommu=True)]


def test_a_reset_flushes_nothing_while_dma_may_go_on_and_storage_outlives_it(pair):
    """DMA ends when mana.ko closes the command channel. A consumer frees what is flushed."""
    site = Site(pair)
    for guest in pair.guests:
        guest.model.set(dma_after_notice=1)
        guest.run(f"""
            [[ -e {TRACING}/trace ]] || mount -t tracefs trace {TRACING}
            cd {TRACING}
            echo 'r:lab/dma_ended mana_smc_teardown_hwc' >kprobe_events
            echo 1 | tee events/{{lab/dma_ended,mana_ib/mana_ib_flush}}/enable
            # Keep the oldest events, and in one order for all CPUs.
            echo 0 >options/overwrite
            echo global >trace_clock
        """)
        with reset(guest):
            pass
        events = re.findall(r" (dma_ended|mana_ib_flush):", guest.output(f"cat {TRACING}/trace"))
        assert events[:2] == ["dma_ended", "mana_ib_flush"], guest.name
        await_return(guest)
        site.await_io()
    site.finish()
    pair.verify()
    pair.close()
