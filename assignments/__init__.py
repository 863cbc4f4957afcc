"""The graded assignments. Only their sources and the commands `build` and `grade` lie here."""
