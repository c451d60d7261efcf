"""A module for each step of a run. A step returns its result, and its `Account` for the log."""
