"""Bytes or rows in; keys, times and numbers out, and a reason for each reject."""
