"""A table's spectra by how they were saturated: those that are alike, and a sample's joined as its levels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.series import ZSpectra
from cestkit.data.table import SpectrumTable
from cestkit.io.table_conditions import sample_labels

_OF_FRAMES = ("b1_ut", "saturation_s", "recovery_s")


def alike_rows(table: SpectrumTable, z: ZSpectra, b1_ut: Sequence[float]) -> Iterator[tuple[np.ndarray, SpectrumTable]]:
    """The rows that were saturated alike: their indices, and a table of them whose spectra know that saturation.

    The parameters are those of `joined_samples`.
    """
    conditions = _conditions(table, z, b1_ut)
    rows_of: dict[tuple[float, ...], list[int]] = {}
    for row, setting in enumerate(_settings(conditions, z.grid[0])):
        rows_of.setdefault(setting, []).append(row)
    for rows in rows_of.values():
        yield np.array(rows), _table_of(np.array(rows)[:, None], z, table.labels, conditions)


def joined_samples(table: SpectrumTable, z: ZSpectra, b1_ut: Sequence[float]) -> Iterator[SpectrumTable]:
    """Tables with a row for each sample. Samples share a table if they were saturated alike.

    Parameters
    ----------
    z : the table's normalized spectra. What they know of their saturation wins over what the table says.
    b1_ut : the user's B1: none, one for all spectra, or one for each.
    """
    count, conditions = z.grid[0], _conditions(table, z, b1_ut)
    settings = _settings(conditions, count)
    labels = table.labels
    samples_of_rows: list[tuple[str, ...]] = [(str(row),) for row in range(count)]
    if len(set(settings)) > 1:
        labels = sample_labels(labels)
        if len(b1_ut) > 1:  # the names of the columns then tell powers apart, not samples
            labels.pop("column", None)
        samples_of_rows = [tuple(texts[row] for texts in labels.values()) for row in range(count)]
    rows_of: dict[tuple[str, ...], list[int]] = {}
    for row, sample in enumerate(samples_of_rows):
        rows_of.setdefault(sample, []).append(row)

    alike: dict[tuple[object, ...], list[list[int]]] = {}
    for rows in rows_of.values():
        alike.setdefault(tuple(settings[row] for row in rows), []).append(rows)
    for samples in alike.values():
        yield _table_of(np.array(samples), z, labels, conditions)


def _conditions(table: SpectrumTable, z: ZSpectra, b1_ut: Sequence[float]) -> dict[str, np.ndarray]:
    count = z.grid[0]
    conditions = {name: values for name, values in table.conditions.items() if getattr(z, name, None) is None}
    if b1_ut:
        if len(b1_ut) not in (1, count):
            raise CestError(f"There are {count} spectra but {len(b1_ut)} values of `b1_ut`: give one for each.")
        conditions["b1_ut"] = np.broadcast_to(b1_ut, count)
    return conditions


def _settings(conditions: dict[str, np.ndarray], count: int) -> list[tuple[float, ...]]:
    """Each row's saturation, as far as it is stated."""
    names = [name for name in _OF_FRAMES if name in conditions]
    return [tuple(conditions[name][row] for name in names) for row in range(count)]


def _table_of(
    places: np.ndarray, z: ZSpectra, labels: dict[str, tuple[str, ...]], conditions: dict[str, np.ndarray]
) -> SpectrumTable:
    """A table with a row for each sample, from the rows at `places` (sample, level)."""
    return SpectrumTable(
        _joined(z, places, conditions),
        {name: tuple(texts[row] for row in places[:, 0]) for name, texts in labels.items()},
        {name: values[places[:, 0]] for name, values in conditions.items() if name not in _OF_FRAMES},
    )


def _joined(z: ZSpectra, places: np.ndarray, conditions: dict[str, np.ndarray]) -> ZSpectra:
    frames, first = len(z.offsets_ppm), places[0]
    keywords = z.frame_table[np.tile(np.arange(frames), len(first))].keywords()
    keywords["repeat"] = None
    keywords |= {name: np.repeat(conditions[name][first], frames) for name in _OF_FRAMES if name in conditions}
    pulses = conditions["pulses"][first].max() if "pulses" in conditions else 1
    if pulses > 1 and z.pulse_s is None and keywords["saturation_s"] is not None:
        keywords["pulse_s"] = keywords["saturation_s"].min() / pulses  # pauses included
    data = z.data[places, 0, 0].reshape(len(places), 1, 1, -1)
    return replace(z, data=data, noise=None, b0_ppm=None, **keywords)
