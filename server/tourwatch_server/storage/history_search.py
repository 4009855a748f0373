"""Finds the events of one page of the history, through the index that reads the fewest entries."""

from itertools import product
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import array

from tourwatch_server.domain.events import INSTANT_KINDS, EventKind, EventPhase
from tourwatch_server.domain.requests import ListEventsRequest
from tourwatch_server.events.history import PageQuery, SortKey
from tourwatch_server.storage.tables import HISTORY_INDEX_KEYS, event_history

_PROBE_ENTRY_COUNT = 500  # read from each index to compare their densities

type _Values = dict[str, list[Any]]  # by column name: the values that match
type _Conditions = list[sa.ColumnElement[bool]]


def find_page_keys(connection: sa.Connection, query: PageQuery) -> list[SortKey]:
    """Return the keys of the page's events, newest first, and one more if another page follows."""
    columns, filters, row_count = event_history.c, query.filters, query.page_size + 1
    values: _Values = {
        name: [value] for name in ("camera_id", "preset_id", "zone") if (value := getattr(filters, name))
    }
    if (kinds := _select_kinds(filters)) is not None:
        if not kinds:
            return []
        values["kind"] = sorted(map(int, kinds))
    conditions = _create_time_conditions(query)
    index_key = _find_sparsest_index(connection, values, conditions) if len(values) > 1 else tuple(values)
    # SQLite uses no index for a column with a unary plus.
    prefix = "+" if connection.dialect.name == "sqlite" else ""
    conditions += [sa.literal_column(prefix + name).in_(values[name]) for name in values if name not in index_key]
    if filters.phases:
        conditions.append(columns.phase.in_(list(map(int, filters.phases))))
    scans = _create_scans(connection, {name: values[name] for name in index_key}, conditions)
    # SQLite accepts a LIMIT in a union only within a subquery.
    rows = connection.execute(sa.union_all(*(scan.limit(row_count).subquery().select() for scan in scans)))
    return sorted((SortKey(*row) for row in rows), reverse=True)[:row_count]


def _select_kinds(filters: ListEventsRequest) -> set[EventKind] | None:
    """Return the kinds that can match ``filters``, or None for any. Unlike the phase, the kind leads an index."""
    kinds, phases = set(filters.kinds), set(filters.phases)
    if phases == {EventPhase.HAPPENED}:
        return (kinds or set(EventKind)) & INSTANT_KINDS
    if kinds and phases and EventPhase.HAPPENED not in phases:
        return kinds - INSTANT_KINDS
    return kinds or None


def _create_time_conditions(query: PageQuery) -> _Conditions:
    columns, filters = event_history.c, query.filters
    conditions = [] if filters.since is None else [columns.time >= filters.since]
    upper_bounds = [] if filters.until is None else [SortKey(filters.until, 0)]
    if query.before:
        upper_bounds.append(query.before)
    if upper_bounds:  # one bound, since an index scan starts at only one
        conditions.append(sa.tuple_(columns.time, columns.id) < tuple(min(upper_bounds)))
    return conditions


def _create_scans(connection: sa.Connection, values: _Values, conditions: _Conditions) -> list[sa.Select[Any]]:
    """Return queries of the matching rows' keys, newest first, through the index on the columns of ``values``.

    There is one for each kind: an index is in time order within one kind only, so one for all would sort every row.
    """
    columns, scans = event_history.c, []
    for combination in product(*values.values()):
        pairs = [(columns[name], value) for name, value in zip(values, combination, strict=True)]
        matches, order = [column == value for column, value in pairs], [columns.time, columns.id]
        if pairs and connection.dialect.name == "postgresql":
            # Unlike an equality, these keep their columns in the order, which only this index then gives. Otherwise
            # the planner expects an early match in another index, and reads the whole table if there is none.
            (first_column, first_value), *others = pairs
            matches = [first_column == sa.any_(array([first_value]))]
            matches += [column.between(value, value) for column, value in others]
            order = [column for column, _ in pairs] + order
        scans.append(sa.select(columns.time, columns.id).where(*matches, *conditions).order_by(*map(sa.desc, order)))
    return scans


def _find_sparsest_index(connection: sa.Connection, values: _Values, conditions: _Conditions) -> tuple[str, ...]:
    """Return the key of the usable index whose first ``_PROBE_ENTRY_COUNT`` matching entries reach furthest back."""
    columns, times = event_history.c, dict[tuple[str, ...], float]()
    for key in HISTORY_INDEX_KEYS:
        if values.keys() >= set(key) and key != ("kind",):
            [scan] = _create_scans(connection, {name: values[name] for name in key}, conditions)
            if (time := connection.scalar(scan.offset(_PROBE_ENTRY_COUNT).limit(1))) is None:
                return key
            times[key] = time
    key = min(times, key=times.__getitem__)
    if "kind" not in values:
        return key
    # Without an order, one query covers all kinds.
    probe = sa.select(columns.time).where(columns.kind.in_(values["kind"]), columns.time >= times[key], *conditions)
    return ("kind",) if connection.scalar(probe.offset(_PROBE_ENTRY_COUNT).limit(1)) is None else key
