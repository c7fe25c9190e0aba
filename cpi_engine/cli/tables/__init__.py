"""Users' table files, as people really save them. A new kind of file starts in `reading`."""
