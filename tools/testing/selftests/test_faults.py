# SPDX-License-Identifier: GPL-2.0
"""One fault at a time under verified I/O, behind the IOMMU, so that stray DMA shows."""

import pytest

import faults
from manalab.consumers import Iser, Nfs, Nvme
from storage import assert_unbinds_without_a_trace

pytestmark = [pytest.mark.full, pytest.mark.lab(iommu=True)]


@pytest.mark.parametrize("kind", [Nfs, Iser, Nvme])
@pytest.mark.parametrize("fault", faults.ALL)
def test_io_survives(pair, kind, fault, record_property):
    consumer = kind(pair.client, pair.server)
    if fault is faults.target_losing_power:
        faults.make_lasting_store(consumer)
    scene = faults.Scene(consumer)
    fault(scene)
    if kind is Iser and fault is faults.pci_removal:
        # The session's sysfs directory went with the function, so iscsiadm cannot end it.
        scene.finish()
        assert_unbinds_without_a_trace(pair.client, faults.TEARDOWN_SECONDS)
        pair.verify()
        pair.close()
    else:
        scene.close()
    record_property("seconds", scene.seconds)
