"""Pictures of text, drawn at random. Each is a function of its text, its font and a seed."""
