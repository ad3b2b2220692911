# SPDX-License-Identifier: GPL-2.0
"""Sphinx configuration for "make docs"."""

project = "mana_ib"
html_show_copyright = False
highlight_language = "none"
