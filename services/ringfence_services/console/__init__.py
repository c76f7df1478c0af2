"""Pages for people: the console, and the reports that share its look."""
