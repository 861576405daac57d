"""Reading files of signals."""

from nncontrol.logs.reading import read_columns, read_log, read_logs
from nncontrol.logs.record import Record

__all__ = ["Record", "read_columns", "read_log", "read_logs"]
