"""This package holds the queries for the audit, the export and the metrics."""
