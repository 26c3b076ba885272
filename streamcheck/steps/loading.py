"""The load step."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial

from streamcheck.config.dataset import Dataset
from streamcheck.config.steps import DatabaseStep, LoadStep, MergeStep, TransformStep
from streamcheck.engines.catalogue import Column, unquoted
from streamcheck.engines.errors import MeasureError, NoFiles, TimedOut, Unavailable
from streamcheck.engines.writing import WriteConnection
from streamcheck.readers.definitions import Source
from streamcheck.readers.files.formats import open_files, read
from streamcheck.readers.files.listing import FileInfo, is_http, is_s3, label_of
from streamcheck.readers.files.locate import find_files
from streamcheck.readers.files.table import Format
from streamcheck.steps.context import StepContext, is_folder
from streamcheck.steps.errors import StepError
from streamcheck.steps.fitting import unsettled_columns
from streamcheck.steps.folders import Folder
from streamcheck.steps.lineage import flows
from streamcheck.steps.load_rows import LoadRows, LoadUses
from streamcheck.steps.replacing import StepOutput
from streamcheck.steps.rows import embedded_duckdb
from streamcheck.steps.session import StepSession
from streamcheck.steps.staged_writes import write_staged
from streamcheck.steps.staging import staging
from streamcheck.steps.targets import replace_target
from streamcheck.steps.writers import datasets_on

SAMPLE_ABOVE_BYTES = 4 << 20


def load(step: LoadStep, session: StepSession) -> StepOutput:
    context, time_limits = session.context, session.time_limits(step)
    pattern = context.render(step.load)
    if (named := context.config.datasets.get(pattern)) and named.has_commits:
        return _load_partition(named, step, session)
    found = find_files(pattern, context.config.folder, context.config.storage)
    if not found:
        raise NoFiles(f"no file matches {label_of(pattern)}")

    def write(files: Format, from_sample: bool) -> StepOutput:
        conn = session.conn(step.connection)
        with session.transaction(conn, step, time_limits), embedded_duckdb(conn.zone, *time_limits) as reader:
            if not from_sample:
                reader.execute("SET threads = 1")  # rows arrive in order, so the database's errors count them right
            rows = LoadRows(conn, reader, files, from_sample, partial(_uses, step, context, conn))
            try:
                return replace_target(session, conn, step, context.render(step.into), rows)
            finally:
                _refuse_changed(pattern, found, context)  # which is also the cause of any other error

    with open_files(found, step.file_options, context.config.storage, *time_limits) as files:
        if is_folder(context.render(step.into)):
            with staging(context, step, time_limits) as stage:
                rows = read(stage.reader, files)
                with Folder.of(context, step).replacing(session, stage, rows) as outcome:
                    _refuse_changed(pattern, found, context)
            return outcome
        if sum(file.path.stat().st_size for file in files.files) > SAMPLE_ABOVE_BYTES:
            # Most large files are like their first rows throughout, and are read once. Any other is rolled back and
            # read with care, which ends in the right types or in an error with its line.
            try:
                return write(files, from_sample=True)
            except (MeasureError, StepError) as error:
                if isinstance(error, Unavailable | TimedOut):
                    raise
        try:
            return write(files, from_sample=False)
        except MeasureError as error:
            # COPY counts the rows that it was sent, which are not the file's lines.
            raise type(error)(re.sub(r"CONTEXT: COPY .+?, line (\d+)", r"In row \1 of the data", str(error))) from None


def _load_partition(dataset: Dataset, step: LoadStep, session: StepSession) -> StepOutput:
    """The run's date of a Delta or Iceberg dataset."""
    context, time_limits = session.context, session.time_limits(step)
    if dataset.partition and dataset.calendar != context.dataset.calendar:
        raise StepError(f"'{dataset.name}' has another grain or time zone, so it shares no dates with this dataset")
    with staging(context, step, time_limits) as stage:
        staged = stage.query(stage.reading.scope(Source.of(dataset), context.partition).rows)
        return write_staged(session, stage, step, staged, dataset.name, step.connection)


def _uses(step: LoadStep, context: StepContext, conn: WriteConnection, names: Collection[str]) -> LoadUses:
    into = context.render(step.into)
    dataset, owners = context.dataset, list(datasets_on(context, conn, into))
    keys, texts, jsons = set[str](), set[str](), set[str]()
    for each in [dataset, *(owner for owner in owners if owner is not dataset)]:
        for flow in flows(context, conn, each, into, names, {}):
            if isinstance(flow.step, MergeStep):
                keys.update(*map(flow.copied, flow.step.keys))
            if flow.into and any(flow.origins.values()):
                for column in _settled_columns(conn, flow.step, flow.into):
                    texts.update(flow.copied(column.name) if column.kind == "text" else ())
                    jsons.update(flow.copied(column.name) if column.family == "json" else ())
    dates = [step.partition_column, *(each.partition.column for each in (dataset, *owners) if each.partition)]
    stored = {column.name: column.family for column in conn.look_up(into).columns}
    uses = LoadUses(keys, texts, jsons, [unquoted(name) for name in dates if name], stored)
    if not owners or owners[0] is not dataset:
        return uses
    outlasts_run = dataset.partition is not None and step.mode != "replace_table"
    return replace(
        uses, kind_needed=cache(context.kind_needed), spelling_needed=context.spelling_needed, outlasts_run=outlasts_run
    )


def _settled_columns(conn: WriteConnection, step: DatabaseStep, name: str) -> list[Column]:
    """The columns of a later step's target that will keep their types."""
    try:
        table = conn.look_up(name)
    except StepError:
        return []  # that step will report it
    if table.ours and isinstance(step, TransformStep) and step.mode == "replace_table":
        return []
    unsettled = unsettled_columns(conn, table, is_merged=isinstance(step, MergeStep))
    return [column for column in table.columns if column not in unsettled]


def _refuse_changed(pattern: str, found: Sequence[FileInfo], context: StepContext) -> None:
    """Local files are read in place and more than once, so one that is being written could give rows it never had."""
    if is_http(pattern) or is_s3(pattern):
        return
    now = find_files(pattern, context.config.folder, context.config.storage)
    if changed := set(found) - set(now):
        raise Unavailable(f"{min(file.label for file in changed)} changed while it was being read")
