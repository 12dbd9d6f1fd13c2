"""Erasing old content, on the record. Ids, codes, times and digests stay, so the chain still verifies."""
