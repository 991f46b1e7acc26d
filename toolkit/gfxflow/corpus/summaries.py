"""Statistics over the tables of a scan.

Outcomes, coverage and sizes count every path. The others count an object once in each group.
"""

import numpy as np
import pandas as pd

from gfxflow.binary.names import demangle_all
from gfxflow.corpus.schema import OUTCOMES, SIZE_COLUMNS, Outcome
from gfxflow.flow.structure.mix import CATEGORIES
from gfxflow.machine.targets import TargetId

GROUPINGS = ("target", "package")
RESOURCES = ("vgprs", "sgprs", "agprs", "vgpr_spills", "sgpr_spills", "lds", "scratch", "code_size")

_UNKNOWN = "unknown"
_QUANTILES = {"min": 0, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95, "max": 1}


def outcomes(objects: pd.DataFrame, by: str) -> pd.DataFrame:
    return _matrix(objects.assign(count=1), by, "outcome", OUTCOMES)


def coverage(objects: pd.DataFrame) -> pd.DataFrame:
    known = objects[objects["target"].notna()]
    return _matrix(known.assign(count=1), "target", "package", sorted(set(known["package"])))


def reasons(objects: pd.DataFrame, sites: pd.DataFrame, problems: pd.DataFrame) -> pd.DataFrame:
    """An unresolved object counts under the reason of each of its sites and problems."""
    faults = pd.concat(
        [
            sites.loc[sites["reason"].notna(), ["sha256", "reason"]],
            problems[["sha256", "code"]].rename(columns={"code": "reason"}),
        ]
    )
    places = faults.groupby(["sha256", "reason"]).size().rename("places").reset_index()
    unresolved = objects[["sha256", "source", "outcome"]].merge(places, on="sha256")
    others = objects[objects["outcome"].isin([Outcome.UNSUPPORTED.value, Outcome.ERROR.value])]
    rows = pd.concat([unresolved, others[["source", "outcome", "reason"]].assign(places=0)])
    ranked = rows.groupby(["reason", "outcome"], as_index=False).agg(
        objects=("source", "size"), places=("places", "sum"), source=("source", "min")
    )
    order = ["objects", "places", "reason"]
    return ranked.sort_values(order, ascending=[False, False, True], ignore_index=True)


def instruction_mix(objects: pd.DataFrame, opcodes: pd.DataFrame, by: str) -> pd.DataFrame:
    counts = opcodes.groupby(["sha256", "category"], as_index=False)[["count"]].sum()
    return _matrix(_grouped(objects, counts, by), by, "category", CATEGORIES)


def occupancy(objects: pd.DataFrame, kernels: pd.DataFrame, by: str) -> pd.DataFrame:
    known = kernels.loc[kernels["occupancy"].notna(), ["sha256", "occupancy"]].assign(count=1)
    waves = sorted(map(int, set(known["occupancy"])))
    return _matrix(_grouped(objects, known, by), by, "occupancy", waves)


def resources(objects: pd.DataFrame, kernels: pd.DataFrame, what: str, by: str) -> pd.DataFrame:
    known = kernels.loc[kernels[what].notna(), ["sha256", what]]
    quantiles = list(_QUANTILES.values())
    rows = {
        group: [len(values), *np.quantile(values.to_numpy("int64"), quantiles, method="lower")]
        for group, values in _grouped(objects, known, by).groupby(by)[what]
    }
    table = pd.DataFrame(list(rows.values()), list(rows), ["kernels", *_QUANTILES], dtype="int64")
    return _ordered(table, by)


def largest_kernels(objects: pd.DataFrame, kernels: pd.DataFrame, count: int) -> pd.DataFrame:
    sized = kernels[kernels["code_size"].notna()]
    largest = sized.sort_values("code_size", ascending=False, kind="stable").head(count)
    places = objects[["sha256", "target", "source"]].drop_duplicates("sha256")
    rows = largest.merge(places, on="sha256", how="left")
    rows["demangled"] = demangle_all(rows["name"])
    return rows[
        ["demangled", "target", "code_size", "instructions", "vgprs", "occupancy", "source", "name"]
    ]


def sizes(objects: pd.DataFrame, by: str) -> pd.DataFrame:
    parts = objects[list(SIZE_COLUMNS)].fillna(0).rename(columns=lambda c: c.removesuffix("_size"))
    parts["other"] = (objects["size"].fillna(0) - parts.sum(axis="columns")).clip(lower=0)
    return _ordered(parts.groupby(objects[by].fillna(_UNKNOWN)).sum().astype("int64"), by)


def _grouped(objects: pd.DataFrame, details: pd.DataFrame, by: str) -> pd.DataFrame:
    return objects[["sha256", by]].drop_duplicates().merge(details, on="sha256")


def _matrix(
    rows: pd.DataFrame, by: str, across: str, columns: "tuple[str, ...] | list[str] | list[int]"
) -> pd.DataFrame:
    """The sums of `count`, with a row for each group and the given columns."""
    sums = rows.groupby([rows[by].fillna(_UNKNOWN), across])["count"].sum()
    table = sums.unstack(fill_value=0).reindex(columns=list(columns), fill_value=0)
    return _ordered(table.astype("int64").rename_axis(columns=None), by)


def _ordered(table: pd.DataFrame, by: str) -> pd.DataFrame:
    """Targets go from the oldest to the newest, and packages by name."""

    def age(name: str) -> tuple[tuple[int, ...], str]:
        version = TargetId.parse(name).isa_version if by == "target" else None
        return version or (1 << 30,), name

    return table.reindex(sorted(table.index, key=age)).rename_axis(by)
