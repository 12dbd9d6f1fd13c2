"""Reading the record of what was asked, run and answered."""
