"""Serialization of results as strict JSON, in which NaN and infinity become null."""

import json
import math
from dataclasses import fields, is_dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd


def render_json(result: object) -> str:
    """Serialize `result` as JSON. Dataclasses become objects, without the fields that have `repr=False`."""
    return json.dumps(_to_json_compatible(result), indent=2, allow_nan=False)


def _to_json_compatible(value: Any) -> Any:
    match value:
        case pd.DataFrame():
            return json.loads(value.to_json(orient="records", date_format="iso", date_unit="s"))
        case np.ndarray() | np.generic():
            return _to_json_compatible(value.tolist())
        case dict():
            return {name: _to_json_compatible(item) for name, item in value.items()}
        case list() | tuple():
            return [_to_json_compatible(item) for item in value]
        case float() if not math.isfinite(value):
            return None
        case date():
            return value.isoformat()
        case _ if is_dataclass(value):
            names = [field.name for field in fields(value) if field.repr]
            return {name: _to_json_compatible(getattr(value, name)) for name in names}
    return value
