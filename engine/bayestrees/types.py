"""Type aliases shared by every layer. Importing them loads neither numba nor pandas."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Progress = Callable[[float], None]  # takes the completed fraction; an exception from it cancels the work
