"""The queries behind the audit, the export and the metrics."""
