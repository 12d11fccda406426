import subprocess
import sys

SCRIPT = """
import sys
from fusion_core.config.device import SignalConfig
for unit in ("", "kA", "1e19 m^-3", "a.u.", "T/s"):
    SignalConfig(unit=unit)
assert "pint" not in sys.modules
SignalConfig(unit="mbar")
assert "pint" in sys.modules
"""


def test_only_uncommon_units_import_pint():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
