"""From the labels as files and annotation tools have them, to one for each row."""
