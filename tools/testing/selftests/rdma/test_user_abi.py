# SPDX-License-Identifier: GPL-2.0
"""The layouts and constants of mana-abi.h, which programs already built depend on."""

import re
from pathlib import Path

import pytest

from manalab import host

HEADER = host.CHECKOUT / "include/uapi/rdma/mana-abi.h"

# The size of each structure, and the offset/size of each of its fields
LAYOUTS = {
    "mana_ib_alloc_ucontext_resp": "8 comp_mask=0/8",
    "mana_ib_alloc_pd": "8 comp_mask=0/4 reserved=4/4",
    "mana_ib_alloc_pd_resp": "8 pdn=0/4 reserved=4/4",
    "mana_ib_create_cq": "16 buf_addr=0/8 comp_mask=8/2 reserved0=10/2 reserved1=12/4",
    "mana_ib_create_cq_resp": "8 cqid=0/4 reserved=4/4",
    "mana_ib_create_rc_qp":
        "64 queue_buf=0/32 queue_size=32/16 mmq_buf=48/8 mmq_size=56/4 comp_mask=60/4",
    "mana_ib_create_rc_qp_resp": "24 queue_id=0/16 mmq_id=16/4 reserved=20/4",
    "mana_ib_create_uc_qp": "40 queue_buf=0/24 queue_size=24/12 comp_mask=36/4",
    "mana_ib_create_uc_qp_resp": "16 queue_id=0/12 reserved=12/4",
    "mana_ib_create_qp": "16 sq_buf_addr=0/8 sq_buf_size=8/4 port=12/4",
    "mana_ib_create_qp_resp": "16 sqid=0/4 cqid=4/4 tx_vp_offset=8/4 reserved=12/4",
    "mana_ib_create_wq": "16 wq_buf_addr=0/8 wq_buf_size=8/4 reserved=12/4",
    "mana_ib_create_qp_rss": "64 rx_hash_fields_mask=0/8 rx_hash_function=8/1 reserved=9/7 "
                             "rx_hash_key_len=16/4 rx_hash_key=20/40 port=60/4",
    "rss_resp_entry": "8 cqid=0/4 wqid=4/4",
    "mana_ib_create_qp_rss_resp": "520 num_entries=0/8 entries=8/512",
}
CONSTANTS = {
    "MANA_IB_UVERBS_ABI_VERSION": 1,
    "MANA_IB_UCNTX_ALLOC_PDN_SUPPORT": 1,
    "MANA_IB_UCNTX_RC_EXT_SUPPORT": 2,
    "MANA_IB_UCNTX_RC_POW2_SQ_SUPPORT": 4,
    "MANA_IB_UCNTX_RC_SQ_POW2_SUPPORT": 4,
    "MANA_IB_PD_SHORT_PDN": 1,
    "MANA_IB_CREATE_RNIC_CQ": 1,
    "MANA_IB_RC_QP_FIXED_WQE": 1,
    "MANA_IB_RC_QP_MMQ": 2,
    "MANA_IB_RC_MMQ_CREATE": 2,
    "MANA_IB_RX_HASH_FUNC_TOEPLITZ": 1,
}


def fields(name):
    return re.findall(r"(\w+)=(\d+)/(\d+)", LAYOUTS[name])


def declarations(header):
    """The fields of each structure of a header, and the names of its constants."""
    text = re.sub(r"(?s)/\*.*?\*/", "", header.read_text())
    structures = {name: re.findall(r"(\w+)(?:\[\d+\])?;", body)
                  for name, body in re.findall(r"struct (\w+) \{([^}]*)\}", text)}
    return structures, set(re.findall(r"\bMANA_IB_\w+", text))


def compile_with(header, claims, *flags):
    source = f'#include <stddef.h>\n#include "{header}"\n'
    source += "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    host.run("gcc", "-fsyntax-only", "-Werror", *flags, "-xc", "-", stdin=source.encode())


def claims_about(structures, constants):
    for name, members in structures.items():
        for member, offset, size in fields(name):
            if member in members:
                yield f"offsetof(struct {name}, {member}) == {offset}"
                yield f"sizeof(((struct {name} *)0)->{member}) == {size}"
    for name in constants:
        yield f"{name} == {CONSTANTS[name]}"


def test_nothing_in_the_header_is_left_unpinned():
    assert declarations(HEADER) == (
        {name: [member for member, _, _ in fields(name)] for name in LAYOUTS}, set(CONSTANTS))


@pytest.mark.parametrize("flags", [["-m64"], ["-m32", "-I/usr/include/x86_64-linux-gnu"]],
                         ids=["64-bit", "32-bit"])
def test_layouts_and_constants_are_as_pinned(flags):
    sizes = [f"sizeof(struct {name}) == {layout.split()[0]}" for name, layout in LAYOUTS.items()]
    compile_with(HEADER, [*sizes, *claims_about(*declarations(HEADER))], *flags)


def test_the_header_extends_the_one_of_the_stock_kernel():
    stock, = Path("/usr/src").glob("linux-headers-*-common/include/uapi/rdma/mana-abi.h")
    structures, constants = declarations(stock)
    for name, members in structures.items():
        assert members == [member for member, _, _ in fields(name)][:len(members)]
    compile_with(stock, claims_about(structures, constants))
