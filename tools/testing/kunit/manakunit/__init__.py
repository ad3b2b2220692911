# SPDX-License-Identifier: GPL-2.0
"""Runs the driver's KUnit suites under User-Mode Linux."""
