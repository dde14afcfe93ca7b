"""The files that `turngraph predict` writes."""

from turngraph.outputs.lines import Answered, write_lines
from turngraph.outputs.page import write_page
from turngraph.outputs.table import write_table

__all__ = ["Answered", "write_lines", "write_page", "write_table"]
