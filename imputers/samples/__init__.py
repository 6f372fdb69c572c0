"""Public tables to try Gaplens on, with their credit."""

import hashlib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Sample:
    name: str
    description: str
    credit: str

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.csv")

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.path.read_bytes()).hexdigest()


SAMPLES = {
    sample.name: sample
    for sample in (
        Sample(
            "airquality",
            "Daily ozone and weather in New York, summer 1973. Numbers only; a quarter of ozone is missing.",
            "New York State Department of Conservation and US National Weather Service. Chambers, "
            "Cleveland, Kleiner & Tukey (1983), Graphical Methods for Data Analysis. From R's datasets "
            "package (GPL-2 or GPL-3).",
        ),
        Sample(
            "chickweight",
            "Weights of 50 chicks on 12 days. Repeated measures: five chicks drop out, and their rows are "
            "absent.",
            "Crowder & Hand (1990), Analysis of Repeated Measures. From R's datasets package (GPL-2 or "
            "GPL-3).",
        ),
        Sample(
            "co2",
            "Weekly carbon dioxide at Mauna Loa, 1958 to 2001. A time series with a trend and a season; 59 "
            "weeks are missing.",
            "C. D. Keeling and T. P. Whorf (2004), Carbon Dioxide Information Analysis Center, Oak Ridge "
            "National Laboratory. Public domain; from statsmodels' datasets.",
        ),
        Sample(
            "penguins",
            "Body measurements of three penguin species. Numbers and categories, with a few missing values.",
            "K. Gorman and Palmer Station LTER. Gorman, Williams & Fraser (2014), PLoS ONE 9, e90081. Data "
            "CC0; from R's datasets package.",
        ),
        Sample(
            "pima",
            "Diabetes screening of 768 women. It looks complete, but its missing values are written as "
            "zeros.",
            "US National Institute of Diabetes and Digestive and Kidney Diseases. Smith et al. (1988), Proc. "
            "Symp. Comput. Appl. Med. Care, 261-265. From R's mlbench package (GPL-2).",
        ),
    )
}
