"""Files and downloads to parsed pairs."""
