"""This package erases old content and records that. Ids, codes, times and digests stay, so the chain verifies."""
