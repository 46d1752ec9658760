"""Entry point of both executables."""

import os

from shipped_kernels import report_compiling, use_shipped_kernels

from bayestrees.jit.compile_events import watch_compiler
from traumasurv.cli.app import main

use_shipped_kernels()
if directory := os.environ.get("TRAUMA_SURVIVAL_TOUR"):
    from gui_scenario import install_scenario

    install_scenario(directory)
with watch_compiler(report_compiling):
    main()
