"""What joins the parts: the command line, the Python API, reports and fleet tools."""
