"""Hourly ozone in Beijing, two days ahead, from its own past, the weather and the calendar."""

from measured import arguments, compare

import chaosjax as cj

parsed = arguments(
    __doc__,
    "ozone/PRSA_Data_Changping_20130301-20170228.csv",
    "the UCI repository as Beijing Multi-Site Air Quality (Song Xi Chen)",
)
series = cj.read_series(parsed.path, "O3", covariates=["TEMP", "PRES", "DEWP", "RAIN", "WSPM"])
print(series)
compare(series, 0.75, 48, parsed, "ozone", lags=24)
