"""Run a module on the emulator, as ``python -m`` would.

python -m tests.emulator gpuclf sweep quick --device cuda
"""

import runpy
import sys

from tests import emulator

if len(sys.argv) < 2:
    sys.exit(__doc__)
try:
    emulator.install()
except RuntimeError as error:
    sys.exit(str(error))
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
