"""Run Debian's Weka as a black box."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fusion_core.arrays import FloatArray, IntArray

JAR = Path("/usr/share/java/weka.jar")
REPTREE = "weka.classifiers.trees.REPTree"


@dataclass(frozen=True)
class DataSplit:
    """Rows to fit on and rows to score. Classes are numbered from 0."""

    rows: FloatArray
    labels: IntArray
    test_rows: FloatArray
    test_labels: IntArray


def create_stacking_arguments(seed: int = 1) -> list[str]:
    """Return the arguments for StackingC with the settings of `StackedREPTrees()`."""
    trees = [w for i in range(4) for w in ("-B", f"{REPTREE} -S {4 * seed + i} -N {3 + i}")]
    meta = "weka.classifiers.functions.LinearRegression -S 1"
    return ["weka.classifiers.meta.StackingC", "-S", str(seed), "-X", "10", "-M", meta, *trees]


def predict_probabilities(arguments: list[str], split: DataSplit) -> FloatArray:
    """Return the class distribution of each test row, to Weka's three decimals."""
    lines = re.findall(
        r"(?m)^ *\d+ .* ([*\d.,]+) *$", _run_weka([*arguments, "-p", "0", "-distribution"], split)
    )
    return np.array([line.replace("*", "").split(",") for line in lines], float)


def measure_fit(arguments: list[str], split: DataSplit) -> tuple[float, float]:
    """Return Weka's own timing of the fit, which excludes start-up and file reading."""
    text = _run_weka([*arguments, "-o"], split)
    seconds = re.findall(r"Time taken to build model: ([\d.]+)", text)[0]
    correct_count = re.findall(r"Correctly Classified Instances +(\d+)", text)[-1]
    return float(seconds), int(correct_count) / len(split.test_labels)


def _run_weka(arguments: list[str], split: DataSplit) -> str:
    with TemporaryDirectory() as directory:
        train = Path(directory, "train.arff")
        test = Path(directory, "test.arff")
        class_count = int(split.labels.max()) + 1
        _write_arff(train, split.rows, split.labels, class_count)
        _write_arff(test, split.test_rows, split.test_labels, class_count)
        java = ["java", "-Xmx4g", "-Duser.language=en", "-cp", str(JAR)]
        command = [*java, arguments[0], "-t", str(train), "-T", str(test), *arguments[1:]]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _write_arff(path: Path, rows: FloatArray, labels: IntArray, class_count: int) -> None:
    header = [
        "@relation rows",
        *(f"@attribute x{i} numeric" for i in range(rows.shape[1])),
        f"@attribute class {{{','.join(map(str, range(class_count)))}}}",
        "@data",
    ]
    np.savetxt(path, np.c_[rows, labels], "%.17g", ",", header="\n".join(header), comments="")
    path.write_text(path.read_text().replace("nan", "?"))
