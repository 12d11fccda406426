"""Writers of one small shot in every file format, and a reader that goes through a device."""

import gzip
import zipfile

import h5py
import netCDF4
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
import xarray

from fusion_core.config.device import DeviceConfig
from fusion_core.errors import DataError
from fusion_core.readers.registry import read_tables
from fusion_core.readers.shot_parser import read_shots

TIME_MS = np.arange(50.0)
IP_KA = 500 + np.random.default_rng(0).normal(size=50).round(3)
IP_KA[7:10] = np.nan
Q95 = 3 + np.random.default_rng(1).random(50).round(3)
COLUMNS = {"time": TIME_MS, "ip": IP_KA, "q95": Q95}
UNITS = {"time": "ms", "ip": "kA", "q95": "-"}


def create_device(signals=None, **settings):
    source = {"kind": "files", "path": "unused"}
    return DeviceConfig(source=source, signals=signals or {"ip": {}, "q95": {}}, **settings)


def read_results(path, signals=None, **settings):
    """Map each shot number in the file to the shot or its error."""
    device = create_device(signals, **settings)
    return {
        number: result
        for named_table in read_tables(path, device.time.column)
        for number, result in read_shots(named_table, device.table_schema, device)
    }


def read_single_shot(path, signals=None, **settings):
    (result,) = read_results(path, signals, **settings).values()
    if isinstance(result, DataError):
        raise result
    return result


def format_text(separator=",", header=None):
    header = header or [separator.join(COLUMNS), separator.join(UNITS.values())]
    rows = (separator.join(map(str, row)) for row in zip(*COLUMNS.values(), strict=True))
    return "\n".join([*header, *rows]) + "\n"


def write_csv(path):
    path.write_text(format_text())


def write_spaced_text(path):
    path.write_text(format_text("   ", ["# shot 101, time in ms", "# time [ms]  ip (kA)  q95"]))


def write_utf16_text(path):
    path.write_text(format_text("\t"), encoding="utf-16")


def write_gzip(path):
    path.write_bytes(gzip.compress(format_text().encode()))


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("shots/101.csv", format_text())


def write_parquet(path):
    fields = [pa.field(name, pa.float64(), metadata={"units": u}) for name, u in UNITS.items()]
    pq.write_table(pa.table(COLUMNS, pa.schema(fields)), path)


def write_pandas_parquet(path):
    frame = pd.DataFrame(COLUMNS).set_index("time")
    frame.attrs["units"] = UNITS
    frame.to_parquet(path)


def write_workbook(path, **worksheets):
    rows = pl.DataFrame(COLUMNS).fill_nan(None).rows()
    worksheets = worksheets or {
        "notes": [["a title"]],
        "data": [[*UNITS], [*UNITS.values()], *rows],
    }
    workbook = openpyxl.Workbook(write_only=True)
    for title, worksheet_rows in worksheets.items():
        worksheet = workbook.create_sheet(title)
        for row in worksheet_rows:
            worksheet.append(row)
    workbook.save(path)


def write_hdf5(path, arrays=None):
    """`arrays` maps paths to values, or to values and attributes."""
    arrays = arrays or {
        f"raw/efit01/{name}": (np.nan_to_num(v, nan=-1), {"units": UNITS[name], "_FillValue": -1})
        for name, v in COLUMNS.items()
    }
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            values, attributes = array if isinstance(array, tuple) else (array, {})
            file.create_dataset(name, data=values).attrs.update(attributes)


def write_netcdf(path, file_format="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=file_format) as dataset:
        dataset.createDimension("time", None)
        for name, values in COLUMNS.items():
            variable = dataset.createVariable(name, "f8", ("time",))
            variable.units = UNITS[name]
            variable[:] = np.ma.masked_invalid(values)


def write_matlab5(path):
    signals = {
        name: {"data": COLUMNS[name], "units": UNITS[name], "time": TIME_MS, "time_units": "ms"}
        for name in ("ip", "q95")
    }
    scipy.io.savemat(path, signals)


def write_matlab73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in COLUMNS.items():
            file[f"shot_data/{name}"] = values[:, None]
            unit = np.frombuffer(UNITS[name].encode("utf-16-le"), "<u2")[:, None]
            file.create_dataset(f"shot_data/{name}_units", data=unit).attrs["MATLAB_class"] = (
                b"char"
            )
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_zarr(path, zarr_format):
    variables = {name: ("time", v, {"units": UNITS[name]}) for name, v in COLUMNS.items()}
    xarray.Dataset(variables).to_zarr(
        path,
        group="amc",
        zarr_format=zarr_format,
        consolidated=False,
        encoding={"ip": {"_FillValue": -999.0}},
    )


WRITERS = {
    "101.csv": write_csv,
    "101.dat": write_spaced_text,
    "101.txt": write_utf16_text,
    "101.csv.gz": write_gzip,
    "all.zip": write_zip,
    "101.parquet": write_parquet,
    "101.pq": write_pandas_parquet,
    "101.xlsx": write_workbook,
    "101.h5": write_hdf5,
    "101.nc": write_netcdf,
    "101.cdf": lambda path: write_netcdf(path, "NETCDF3_CLASSIC"),
    "101.mat": write_matlab5,
    "101_v7.3.mat": write_matlab73,
    "101_v2.zarr": lambda path: write_zarr(path, 2),
    "101_v3.zarr": lambda path: write_zarr(path, 3),
}
