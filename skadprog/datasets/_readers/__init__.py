"""Readers of study files. `files` gives plain tables, `table` visit tables, and each study has a module."""
