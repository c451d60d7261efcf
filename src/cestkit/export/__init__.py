"""Maps as DICOM, for the archive. The only output with patient identity."""
