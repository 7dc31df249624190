"""Labels for sessions: from agent lists, browscap and the user's own file."""
