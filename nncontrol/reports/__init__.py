"""Tables, figures, HTML and CSV. They know nothing of control."""
