"""Hourly sunlight in Brasília, a day ahead, and the same model at five stations nearby.

The file has a time column, then one column for each station with Brasília first. Nights are blank.
"""

from classic import save
from measured import arguments, compare

import chaosjax as cj

parsed = arguments(
    __doc__,
    "solar/inmet_central_brazil_hourly_2021-2024.csv",
    "INMET, Brazil, as one file for each station and year",
)
series = cj.read_series(parsed.path)
print(series)
model = compare(series[:, 0], 0.75, 24, parsed, "solar", lags=24)["auto"]
stations = {name: series[name] for name in series.names[1:]}
result = cj.transfer(model, stations, 24, split=0.75, stride=7, budget=4 if parsed.quick else None)
print(f"\n{result}")
save(result.plot(), parsed.output, "solar-transfer.png")
