"""Text column operations that store and process each unique text once."""

import sys
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from bayestrees.types import Array, Progress

ColumnChunk = tuple[Array, Array]  # consecutive rows of a column: (text index of each row, texts)
CELLS_PER_CHUNK = 2_000_000
_TEXT_BATCH_SIZE = 20_000


def factorize_column(column: pd.Series[str]) -> tuple[Array, list[str]]:
    """Return each row's index into the unique texts of `column`, and those texts."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(), column.cat.categories.tolist()
    codes, texts = pd.factorize(column)
    return codes, texts.tolist()


def map_cells(column: pd.Series[str], convert: Callable[[str], object], dtype: type = object) -> Array:
    """Return `convert` of each cell of `column` as a `dtype` array, calling it once per unique text."""
    codes, texts = factorize_column(column)
    return np.asarray(np.fromiter(map(convert, texts), dtype, len(texts))[codes])


def parse_numeric_texts(texts: Sequence[str]) -> Array:
    """Parse `texts` as floats, NaN if not numeric. Works in batches to keep the GUI responsive."""
    batches = (texts[start : start + _TEXT_BATCH_SIZE] for start in range(0, len(texts), _TEXT_BATCH_SIZE))
    numbers = (pd.to_numeric(np.array(batch, object), errors="coerce") for batch in batches)
    return np.concatenate([[], *numbers])


def find_duplicate_cells(column: pd.Series[str]) -> Array:
    """Return a mask of the non-unique cells of `column`. Prefilters by hash to keep the GUI responsive."""
    mask = pd.Index(np.fromiter((hash(text) for text in column.to_numpy()), np.int64)).duplicated(False)
    mask[mask] = column[mask].duplicated(keep=False)
    return mask


def strip_cells(column: pd.Series[str]) -> pd.Series[str]:
    """Strip each cell of `column` and reset the index. Several times faster than `Series.str.strip`."""
    return pd.Series([text.strip() for text in column.tolist()], dtype=str)


def find_nonempty_cells(column: pd.Series[str]) -> Array:
    """Return a mask of the cells of `column` that hold more than spaces, tabs or an end-of-file mark."""
    codes, texts = factorize_column(column) if column.dtype == "category" else (slice(None), column.tolist())
    return np.array([text.strip(" \t\xa0\x1a") != "" for text in texts], bool)[codes]


def pack_column_chunk(codes: Array, texts: Array) -> ColumnChunk:
    """Compact a chunk: downcast `codes`, and intern `texts` if few, so that chunks share them."""
    if len(texts) < _TEXT_BATCH_SIZE:
        texts = np.fromiter(map(sys.intern, texts), object, len(texts))
    return codes.astype(np.min_scalar_type(len(texts))), texts


def assemble_columns(chunks: list[list[ColumnChunk]], progress: Progress) -> list[pd.Series[str]]:
    """Concatenate the `chunks` of each column. Empties `chunks` as it goes, to release memory."""
    columns = []
    while chunks:
        progress(1)
        columns.append(_concat_column_chunks(chunks.pop(0) or [(np.zeros(0, int), np.zeros(0, object))]))
    return columns


def _concat_column_chunks(chunks: list[ColumnChunk]) -> pd.Series[str]:
    """Return a categorical column (1 or 2 bytes per cell), or a string column if most cells are unique."""
    codes, texts = zip(*chunks, strict=True)
    if len(texts[0]) >= _TEXT_BATCH_SIZE and sum(map(len, texts)) > sum(map(len, codes)) / 2:
        return pd.Series(np.concatenate(list(map(np.take, texts, codes, strict=True))), dtype=str)
    remap, uniques = pd.factorize(np.concatenate(texts))
    chunk_remaps = np.split(remap, np.cumsum(list(map(len, texts)))[:-1])
    cells = np.concatenate(list(map(np.take, chunk_remaps, codes, strict=True)))
    if len(uniques) > len(cells) / 2:
        return pd.Series(uniques[cells], dtype=str)
    return pd.Series(pd.Categorical.from_codes(cells, pd.Index(uniques, dtype=str), validate=False))
