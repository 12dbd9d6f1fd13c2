"""This package has the queries of the running service, one module for each subject. They decide nothing."""
