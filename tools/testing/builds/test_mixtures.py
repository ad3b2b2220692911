# SPDX-License-Identifier: GPL-2.0
"""Distributions backport single interfaces, so the driver must compile with any of them missing.

Each test edits a copy of the stock kernel's headers back to older forms.
"""

import functools
import os
import random
import re
import shutil

import pytest

import trees
from manalab import host, kernel
from trees import DRIVER


def without(*names):
    """Other headers may use a name, so it is changed everywhere rather than deleted."""
    return [(name, rf"\b{name}\b", f"absent_{name}") for name in names]


# Each edit is a word that finds the headers, a pattern, and its replacement.
OLDER = {
    "fatal-event": without("GDMA_EQE_RNIC_QP_FATAL"),
    "primary-netdev": without("mana_get_primary_netdev"),
    "rdma-adev": without("mana_rdma_probe"),
    "rdma-teardown": without("rdma_teardown"),
    "paged-queues": without("pages_va"),
    "del-gids": without("roce_del_all_netdev_gids"),
    "huge-pages": without("GDMA_DRV_CAP_FLAG_1_GDMA_PAGES_4MB_1GB_2GB"),
    "service-events": without("GDMA_EQE_HWC_SOC_SERVICE", "GDMA_EQE_HWC_RESET_REQUEST"),
    "unsupported-status": without("GDMA_STATUS_CMD_UNSUPPORTED"),
    "link-events": without("link_change_work"),
    "disable-vport-rx": without("mana_disable_vport_rx"),
    "port-eqs": [("mana_port_context", r"(?s)(struct mana_context {)(.*)(struct mana_eq \*eqs;)",
                  r"\1\3\2"), *without("mana_create_eq", "mana_destroy_eq")],
    "vport-check": [("mana_cfg_vport", r",\s*bool check_channel_changing", "")],
    "vector-refs": without("mana_gd_get_gic", "mana_gd_put_gic"),
    "driver-id": without("RDMA_DRIVER_MANA"),
    "cq-bundle": [("create_cq", r"(\*create_cq\)[^;]*)uverbs_attr_bundle", r"\1ib_udata")],
    "dmabuf-bundle": [("reg_user_mr_dmabuf", r"(\*reg_user_mr_dmabuf\)[^;]*)uverbs_attr_bundle",
                       r"\1ib_udata")],
    "qp-handler": without("registered_event_handler"),
    "port-events": without("report_port_event"),
    "dmah": [("reg_user_mr", r"(\*reg_user_mr\w*\)[^;]*)struct ib_dmah \*dmah,", r"\1"),
             *without("ib_dmah")],
    "pre-destroy-cq": without("pre_destroy_cq", "post_destroy_cq"),
    "iter-h": [("ib_umem_find_best_pgsz", r"\Z(?<=IB_UMEM_H \*/\n)", "#include <rdma/iter.h>\n"),
               ("rdma_umem_for_each_dma_block", "(define rdma_umem_for_each_)(dma_block)",
                "\\1\\\\\n\\2")],
    "create-user-cq": without("create_user_cq"),
    "udata-in": without("ib_copy_validate_udata_in", "ib_copy_validate_udata_in_cm"),
    "udata-out": without("ib_respond_udata"),
    "udata-empty": without("ib_is_udata_in_empty"),
    "udata-io": without("ib_no_udata_io"),
    "robust-udata": without("uverbs_robust_udata"),
    "umem-get-va": [*without("ib_umem_get_desc"),
                    ("ib_umem_get_va", r"\bib_umem_get_va\b", "ib_umem_get")],
    "assign-str": [("__assign_str", r"(define __assign_str\(dst)\)", r"\1, src)")],
    "disable-work": without("disable_work_sync", "disable_delayed_work_sync"),
    "alloc-obj": without("kzalloc_obj"),
    "dma-coherent-flag": without("DEV_FLAG_DMA_COHERENT"),
    "list-count": without("list_count_nodes"),
    "field-prep-const": without("FIELD_PREP_CONST"),
}

MIXTURES = {**{name: [name] for name in OLDER}, "all": list(OLDER),
            **{f"seed-{seed}": random.Random(seed).sample(list(OLDER), len(OLDER) // 2)
               for seed in range(8)}}


def stock_include():
    return kernel.get("stock").headers.with_name("source").resolve() / "include"


@functools.cache
def headers_with(word):
    return host.run("grep", "-rlw", word, ".", cwd=stock_include()).split()


def edit_back(include, edits):
    for word, pattern, replacement in edits:
        changes = 0
        for path in (include / name for name in headers_with(word)):
            text, count = re.subn(pattern, replacement, path.read_text())
            path.unlink()
            path.write_text(text)
            changes += count
        assert changes, f"the stock headers no longer match {pattern}"


@pytest.mark.parametrize("mixture", MIXTURES)
def test_it_compiles_without_warnings(tmp_path, mixture):
    headers, include = kernel.get("stock").headers, tmp_path / "include"
    shutil.copytree(stock_include(), include, copy_function=os.symlink)
    for name in MIXTURES[mixture]:
        edit_back(include, OLDER[name])
    flags = host.run(host.CHECKOUT / "scripts/probe-kernel", headers, tmp_path)

    # As one file, the kernel's headers are read once. Tracepoints are defined in two of their own.
    sources = trees.driver_files("*.c")
    for name in ("datapath/trace.c", "adapter/cmd.c"):
        (tmp_path / os.path.basename(name)).symlink_to(host.CHECKOUT / DRIVER / name)
    (tmp_path / "rest.c").write_text("".join(
        f'#include "{path}"\n' for path in sources if path.stem not in ("trace", "cmd", "version")))
    paths = " ".join(f"-I{top}{below}" for top in (host.CHECKOUT / "include", include)
                     for below in ("", "/uapi"))
    (tmp_path / "Kbuild").write_text(f"""
        obj-m := rest.o trace.o cmd.o
        NOSTDINC_FLAGS += {paths}
        ccflags-y := -fsyntax-only -I{host.CHECKOUT / DRIVER} {flags}
    """)
    assert not trees.warnings_of("-C", headers, f"M={tmp_path}", "rest.s", "trace.s", "cmd.s")
