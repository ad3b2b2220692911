# SPDX-License-Identifier: GPL-2.0
"""Counts what the driver spends on each operation; see Documentation/performance.rst."""
