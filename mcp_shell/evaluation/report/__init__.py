"""Score reports in three formats: terminal text, JUnit XML and a single HTML page."""
