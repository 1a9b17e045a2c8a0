"""One reader for the files that field teams export. `table.read` is the way in."""
