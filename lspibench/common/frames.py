"""What differs between the versions of pandas: their type for text, and their parser of floats."""

from typing import Any

import numpy as np
import pandas as pd

_VERSION = tuple(int(part) for part in pd.__version__.split(".")[:2])
# Text in Arrow's arrays, with NaN for a blank. It is the default only from pandas 3.
TEXT = pd.StringDtype("pyarrow", np.nan) if _VERSION >= (2, 3) else pd.StringDtype("pyarrow_numpy")


def read_csv(source: Any, **options: Any) -> pd.DataFrame:
    """`pandas.read_csv`, with every float read exactly."""
    exact = {} if _VERSION >= (3, 1) else {"float_precision": "round_trip"}
    return pd.read_csv(source, **exact, **options)


def is_text(cells: pd.Series) -> bool:
    """Whether a column holds text and blanks alone, in whichever type."""
    return bool(pd.api.types.infer_dtype(cells) == "string")
