"""One renderer per format. Each shows a finished verdict; none decides."""
