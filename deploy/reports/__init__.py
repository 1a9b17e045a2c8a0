"""What people read: the HTML reports, the ranking of wells, CSV output, and `check`."""
