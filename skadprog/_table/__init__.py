"""The visit table: its keys, its clock, and the role of each column."""
