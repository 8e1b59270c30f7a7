"""From a column of cells to a column of a field's type, with the faults found on the way."""
