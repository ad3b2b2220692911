# SPDX-License-Identifier: GPL-2.0
"""mana-ib-check. It runs on operators' machines: Python 3.9, and the standard library only."""
