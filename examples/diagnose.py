"""Is it chaotic? The laser, sunspots, ozone and irradiance, each on one sheet."""

import os
from pathlib import Path

from classic import parser, save

import chaosjax as cj

FILES = {
    "laser": ("laser/santafe_A_laser.txt", None),
    "monthly_sunspots": ("sunspots/SN_m_tot_V2.0.csv", [3]),
    "ozone": ("ozone/PRSA_Data_Changping_20130301-20170228.csv", ["O3"]),
    "irradiance": ("solar/surfrad_hourly_ghi_2023-2024.csv", ["bon"]),
}

command = parser(__doc__)
usual = os.environ.get("CHAOSJAX_DATA", ".")
command.add_argument("folder", nargs="?", type=Path, default=usual, help="see docs/examples.md")
parsed, series = command.parse_args(), {"yearly_sunspots": cj.datasets.sunspots()}
for name, (file, columns) in FILES.items():
    if not (parsed.folder / file).is_file():
        print(f"Leaving out {name}: {parsed.folder / file} is not there.")
    elif not parsed.quick or name == "laser":
        series[name] = cj.read_series(parsed.folder / file, columns)
for name, measured in series.items():
    result = cj.diagnose(measured)
    print(f"\n{name}\n{result}")
    save(result.plot(), parsed.output, f"diagnosis_{name}.png")
