"""The queries of the running service, one module for each subject. They decide nothing."""
