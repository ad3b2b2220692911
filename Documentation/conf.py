# SPDX-License-Identifier: GPL-2.0
"""Sphinx configuration for "make docs", which names a kernel's source tree in $srctree."""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(os.environ["srctree"], "Documentation/sphinx")))

project = "mana_ib"
extensions = ["kerneldoc"]
kerneldoc_srctree = str(Path(__file__).resolve().parents[1])
primary_domain = "c"
highlight_language = "none"
html_show_copyright = False
html_theme_options = {"page_width": "1100px"}
