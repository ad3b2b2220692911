# SPDX-License-Identifier: GPL-2.0
"""The bench's arithmetic and its guard, without guests."""

import copy
import json

import pytest

from manabench import counts, loads, lockstep, quick, record, storage
from manabench.report import Report
from manalab import host


@pytest.fixture
def recorded():
    """The newest record of whole I/Os."""
    return [each for each in json.loads(record.PATH.read_text()).values() if "io" in each][-1]


def test_a_pattern_names_each_combination_once():
    chosen = loads.parse("nfs,srp_read_4096,5000_d1", "nfs_read_4k_d1",
                         "nfs_write_1024k_d1+buffered+nconnect4+tcp9000")
    assert [load.name for load in chosen] == [
        "nfs_read_4k_d1", "nfs_read_5000_d1", "srp_read_4k_d1", "srp_read_5000_d1",
        "nfs_write_1m_d1+tcp9000+nconnect4+buffered"]
    assert loads.parse(*(load.name for load in chosen)) == chosen


@pytest.mark.parametrize("pattern", [
    "", "nvme_read_4k", "smb_read_4k_d1", "nfs_trim_4k_d1", "nfs_read_0_d1", "nfs_read_4g_d1",
    "nfs_read_4k_d0", "nfs_read_4k_d129", "nfs_read_4k_d1,", "nfs_read_1m_d64",
    "nfs_read_4k_d1+fast", "srp_read_4k_d1+tcp", "nvme_read_4k_d1+nconnect2",
    "nfs_read_4k_d2+buffered", "nfs_read_4k_d1+period65536"])
def test_a_row_that_cannot_run_is_refused(pattern):
    with pytest.raises(ValueError):
        loads.parse(pattern)


def test_the_whole_bench_measures_all_that_is_recorded():
    assert set(record.LOADS) <= set(storage.loads())


def test_latency_is_of_each_io_and_the_rate_of_the_run():
    times = [0, 1_000_000, *(time for n in range(200, 0, -1) for time in (7, 7 + 1000 * n))]
    assert lockstep.latency(times) == {"mean": 100.5, "p99": 198, "iops": 200_000}


def test_one_disturbed_run_shows_only_in_the_spread():
    runs = [{"instructions": value} for value in (100, 900, 102)]
    assert lockstep.medians(runs, ["instructions"]) == {"instructions": 102,
                                                        "instructions_spread": 800}


def test_a_window_leaves_out_the_idle_loop_and_tells_timers_from_ticks():
    symbols = counts.Symbols("10 T sysvec_apic_timer_interrupt\n20 t tick_nohz_handler\n"
                             "30 t mana_gd_intr [mana]\n40 t post [mana_ib]\n"
                             "50 t bench_idle [mana_bench]\n")
    dump = "10 5 0 0 0\n20 3 0 0 0\n30 8 0 0 0\n34 8 0 0 8\n44 12 0 0 4\n50 9999 0 0 0\n"
    events = counts.window(dump, symbols, 4).events
    assert events == events | {"instructions": 9, "driver_instructions": 3, "interrupts": 2,
                               "timers": 0.5, "ticks": 0.75, "doorbells": 1, "mana_doorbells": 2}


def failures(recorded, rows):
    report = Report()
    record.check(report, recorded, {}, rows)
    assert report.passed and not report.skipped
    return report.failed


@pytest.mark.parametrize("figure", ["instructions", "interrupts", "timers"])
@pytest.mark.parametrize("name, end", [(name, end) for name, ends in record.GUARDED.items()
                                       for end in ends])
def test_the_guard_catches_growth_of_each_row(recorded, name, end, figure):
    rows = copy.deepcopy(recorded["io"])
    assert failures(recorded, rows) == 0
    row = rows[name][end]
    share, interrupts = (0.16, 0.35) if "_d32" in name else (0.06, 0.06)
    row[figure] += share * row[figure] if figure == "instructions" else interrupts
    assert failures(recorded, rows) == 1


def test_the_manual_and_the_readme_show_the_record(recorded):
    for name, fill_in in (("Documentation/performance.rst", record.fill_in_page),
                          ("README.md", record.fill_in_readme)):
        text = (host.CHECKOUT / name).read_text()
        assert fill_in(text, recorded["io"]) == text
        changed = copy.deepcopy(recorded["io"])
        changed["nvme_read_1m_d1"]["initiator"]["instructions"] *= 2
        assert fill_in(text, changed) != text


@pytest.mark.parametrize("suffix", ["+tcp", "+tcp9000"])
def test_tcp_is_shown_at_its_better_mtu(recorded, suffix):
    recorded["io"][f"nvme_read_4k_d1{suffix}"]["initiator"]["instructions"] = 1200
    assert '"1,200"' in record.table(recorded["io"])


def test_a_change_is_shown_only_where_there_is_a_figure_to_compare_with(recorded):
    rows = {name: recorded["io"][name] for name in ("nfs_read_4k_d1", "nvme_read_4k_d1")}
    before = {"nfs_read_4k_d1": copy.deepcopy(rows["nfs_read_4k_d1"])}
    before["nfs_read_4k_d1"]["target"]["instructions"] *= 2
    _, nfs, nvme = quick.table(rows, ["target"], before).splitlines()
    assert "(-50.0%)" in nfs and "%" not in nvme
